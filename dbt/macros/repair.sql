{# Mends a lake, or one table, and logs each problem. Further keyword arguments go to repair_lake. #}
{% macro repair(table=none, lake=none) %}
  {{ return(lake_compactor._when_committed('repair', table, lake, kwargs)) }}
{% endmacro %}


{% macro _repair(lake, arguments) %}
  {% set query %}
    select schema_name, table_name, status, concat_ws('; ', path, problem, reason)
    from {{ lake_compactor._call('repair_lake', lake, arguments) }}
  {% endset %}

  {% for schema, table, status, reason in run_query(query) %}
    {% do lake_compactor._say_status([lake, schema, table] | select | join('.'), status, reason) %}
  {% endfor %}
{% endmacro %}
