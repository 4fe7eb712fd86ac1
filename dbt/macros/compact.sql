{#
  Compacts a table, or without one a whole lake, and logs what it did. `table` is a relation or a name.
  Further keyword arguments go to merge_adjacent_files, or to compact_lake when one of its own is among them.
#}
{% macro compact(table=none, lake=none) %}
  {% set arguments = kwargs %}
  {# These commands render on-run-end hooks just to show their SQL. #}
  {% if not execute or flags.WHICH in ('compile', 'generate', 'show') %}
    {{ return('') }}
  {% endif %}

  {% if model.resource_type in ('model', 'seed', 'snapshot') %}
    {#
      A post-hook runs inside the model's transaction, whose new files a merge cannot see and whose DELETEs it would
      abort. So this adds a hook that dbt runs after its COMMIT. The arguments travel beside that hook's text, since
      the text is rendered as a template.
    #}
    {% do post_hooks.append({
      'sql': '{{ lake_compactor._compact_now(*post_hooks[' ~ post_hooks | length ~ '].compaction) }}',
      'transaction': false,
      'compaction': [table, lake, arguments],
    }) %}
  {% else %}
    {% do lake_compactor._compact_now(table, lake, arguments) %}
  {% endif %}
  {{ return('') }}
{% endmacro %}


{% macro _compact_now(table, lake, arguments) %}
  {% set lakes = run_query("select database_name from duckdb_databases() where type = 'ducklake'").columns[0] | list %}
  {% if table is none or table is string %}
    {% set scope = {} if table is none else {'table_name': table} %}
    {% do lake_compactor._call(lake or lake_compactor._default_lake(lakes), dict(scope, **arguments)) %}
  {% elif lake and lake | lower != table.database | lower %}
    {% do exceptions.raise_compiler_error(
      'lake_compactor.compact: ' ~ table ~ ' is not in the lake ' ~ lake ~ '; give a policy as policy=...'
    ) %}
  {% elif table.database | lower not in lakes | map('lower') %}
    {% do lake_compactor._say(table ~ ': skipped, as it is not in a DuckLake') %}
  {% elif lake_compactor._is_view(table) %}
    {% do lake_compactor._say(table ~ ': skipped, as it is a view') %}
  {% else %}
    {% do lake_compactor._call(table.database, dict(arguments, schema=table.schema, table_name=table.identifier)) %}
  {% endif %}
  {{ return('') }}
{% endmacro %}


{% macro _default_lake(lakes) %}
  {% if target.database | lower in lakes | map('lower') %}
    {{ return(target.database) }}
  {% elif lakes | length != 1 %}
    {% do exceptions.raise_compiler_error(
      'lake_compactor.compact: say which lake with lake=..., as ' ~ lakes | length ~ ' are attached'
    ) %}
  {% endif %}
  {{ return(lakes[0]) }}
{% endmacro %}


{# Asks DuckDB, as dbt's cache learns of a model only after its hooks. #}
{% macro _is_view(relation) %}
  {% set query %}
    select 1 from duckdb_views()
    where list_transform([database_name, schema_name, view_name], lambda name: lower(name))
      = {{ lake_compactor._literal([relation.database, relation.schema, relation.identifier] | map('lower') | list) }}
  {% endset %}
  {{ return(run_query(query) | length > 0) }}
{% endmacro %}
