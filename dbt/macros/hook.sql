{# Does the action, such as `compact` or `maintain`: at once, or in a hook of a model once dbt has committed that. #}
{% macro _when_committed(action, table, lake, arguments) %}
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
      'sql': '{{ lake_compactor._now(*post_hooks[' ~ post_hooks | length ~ '].compaction) }}',
      'transaction': false,
      'compaction': [action, table, lake, arguments],
    }) %}
  {% else %}
    {% do lake_compactor._now(action, table, lake, arguments) %}
  {% endif %}
  {{ return('') }}
{% endmacro %}


{% macro _now(action, table, lake, arguments) %}
  {% set act = {'maintain': lake_compactor._maintain, 'repair': lake_compactor._repair}.get(action, lake_compactor._compact) %}
  {% set lakes = run_query("select database_name from duckdb_databases() where type = 'ducklake'").columns[0] | list %}
  {% if action in ('pin_snapshot', 'unpin_snapshot') %}
    {% do lake_compactor._change_pin(action, lake or lake_compactor._default_lake(action, lakes), arguments) %}
  {% elif table is none or table is string %}
    {% set scope = {} if table is none else {'table_name': table} %}
    {% do act(lake or lake_compactor._default_lake(action, lakes), dict(scope, **arguments)) %}
  {% elif lake and lake | lower != table.database | lower %}
    {% do exceptions.raise_compiler_error(
      'lake_compactor.' ~ action ~ ': ' ~ table ~ ' is not in the lake ' ~ lake ~ '; give a policy as policy=...'
    ) %}
  {% elif table.database | lower not in lakes | map('lower') %}
    {% do lake_compactor._say(table ~ ': skipped, as it is not in a DuckLake') %}
  {% elif lake_compactor._is_view(table) %}
    {% do lake_compactor._say(table ~ ': skipped, as it is a view') %}
  {% else %}
    {% do act(table.database, dict(arguments, schema=table.schema, table_name=table.identifier)) %}
  {% endif %}
  {{ return('') }}
{% endmacro %}


{% macro _default_lake(action, lakes) %}
  {% if target.database | lower in lakes | map('lower') %}
    {{ return(target.database) }}
  {% elif lakes | length != 1 %}
    {% do exceptions.raise_compiler_error(
      'lake_compactor.' ~ action ~ ': say which lake with lake=..., as ' ~ lakes | length ~ ' are attached'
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
