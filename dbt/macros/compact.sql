{#
  Compacts a table, or without one a whole lake, and logs what it did. `table` is a relation or a name.
  Further keyword arguments go to merge_adjacent_files, or to compact_lake when one of its own is among them.
#}
{% macro compact(table=none, lake=none) %}
  {{ return(lake_compactor._when_committed('compact', table, lake, kwargs)) }}
{% endmacro %}


{% macro _compact(lake, arguments) %}
  {% set of_policies = [
    'policy', 'tiers', 'merge_factor', 'major', 'delete_threshold', 'reorganize', 'cluster_by', 'max_overlap',
    'max_bytes', 'max_duration', 'max_bytes_per_second', 'partition', 'older_than',
  ] %}
  {% set by_policy = arguments.items() | selectattr(0, 'in', of_policies) | rejectattr(1, 'none') | list %}
  {% set query %}
    select schema_name, table_name, status, sum(files_processed)::bigint, sum(files_created)::bigint, min(reason)
    from {{ lake_compactor._call('compact_lake' if by_policy else 'merge_adjacent_files', lake, arguments) }}
    group by all order by all
  {% endset %}

  {% for schema, table, status, files_in, files_out, reason in run_query(query) %}
    {% do lake_compactor._say_compacted([lake, schema, table] | join('.'), status, files_in, files_out, reason) %}
  {% else %}
    {% set name = [lake, arguments.get('schema'), arguments.get('table_name')] | select | join('.') %}
    {% do lake_compactor._say(name ~ ': nothing to do') %}
  {% endfor %}
  {% do lake_compactor._say_where_a_major_is_due(lake, arguments) %}
{% endmacro %}


{# A merge keeps deleted rows, so a table that only ever gets merges would grow unnoticed. #}
{% macro _say_where_a_major_is_due(lake, arguments) %}
  {% set of_scope = ['table_name', 'schema', 'metadata_catalog', 'metadata_schema', 'data_path'] %}
  {% set scope = dict(arguments.items() | selectattr(0, 'in', of_scope)) %}
  {% set query %}
    select schema_name, table_name, min(reason)
    from {{ lake_compactor._call('compaction_status', lake, scope) }}
    where due = 'major'
    group by all order by all
  {% endset %}

  {% for schema, table, reason in run_query(query) %}
    {% do lake_compactor._say(
      "%s.%s.%s: a major compaction is due (%s); lake_compactor.maintain does it, and so does policy='stored'"
      % (lake, schema, table, reason)
    ) %}
  {% endfor %}
{% endmacro %}
