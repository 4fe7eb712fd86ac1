{# Calls the extension, and logs a line for each table and status. #}
{% macro _call(lake, arguments) %}
  {% set of_policies = [
    'policy', 'tiers', 'merge_factor', 'major', 'delete_threshold',
    'max_bytes', 'max_duration', 'max_bytes_per_second', 'partition', 'older_than',
  ] %}
  {% set plain = not arguments.items() | selectattr(0, 'in', of_policies) | rejectattr(1, 'none') | list %}
  {% set query %}
    select schema_name, table_name, status, sum(files_processed)::bigint, sum(files_created)::bigint, min(reason)
    from system.main.{{ 'merge_adjacent_files' if plain else 'compact_lake' }}(
      {{ lake_compactor._literal(lake) }}
      {%- for name, value in arguments.items() if value is not none and (name, value) != ('policy', 'stored') %},
        "{{ name | replace('"', '""') }}" => {{ lake_compactor._literal(value) }}
      {%- endfor %}
    )
    group by all order by all
  {% endset %}

  {% for schema, table, status, files_in, files_out, reason in run_query(query) %}
    {% set name = [lake, schema, table] | join('.') %}
    {% if status in ('merged', 'rewritten', 'planned') %}
      {% do lake_compactor._say('%s: %s %d files into %d' % (name, status, files_in, files_out)) %}
    {% elif status == 'failed' %}
      {% do exceptions.warn('lake_compactor: %s: failed: %s' % (name, reason)) %}
    {% else %}
      {% do lake_compactor._say('%s: %s: %s' % (name, status, reason)) %}
    {% endif %}
  {% else %}
    {% set name = [lake, arguments.get('schema'), arguments.get('table_name')] | select | join('.') %}
    {% do lake_compactor._say(name ~ ': nothing to do') %}
  {% endfor %}
{% endmacro %}


{% macro _say(message) %}
  {% do log('lake_compactor: ' ~ message, info=true) %}
{% endmacro %}
