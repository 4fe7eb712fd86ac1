{#
  Does the upkeep of a lake, or of one table, and logs each step. `table` is a relation or a name.
  Further keyword arguments go to maintain_lake.
#}
{% macro maintain(table=none, lake=none) %}
  {{ return(lake_compactor._when_committed('maintain', table, lake, kwargs)) }}
{% endmacro %}


{% macro _maintain(lake, arguments) %}
  {% set query %}
    select step, schema_name, table_name, status, sum(files_processed)::bigint, sum(files_created)::bigint, min(reason)
    from {{ lake_compactor._call('maintain_lake', lake, arguments) }}
    group by step, schema_name, table_name, status
    order by list_position(['repair', 'expire_rows', 'flush', 'compact', 'expire', 'cleanup', 'orphans'], step),
      schema_name, table_name, status
  {% endset %}

  {% for step, schema, table, status, files_in, files_out, reason in run_query(query) %}
    {% set name = [lake, schema, table] | select | join('.') ~ ': ' ~ step %}
    {% if step == 'compact' %}
      {% do lake_compactor._say_compacted(name, status, files_in, files_out, reason) %}
    {% else %}
      {% do lake_compactor._say_status(name, status, reason) %}
    {% endif %}
  {% endfor %}
{% endmacro %}
