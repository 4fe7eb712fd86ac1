{# A value of Jinja or YAML as SQL. Text stays text, whatever it holds. #}
{% macro _literal(value) -%}
  {%- if value is none -%}
    null
  {%- elif value is number -%}
    {{ value }}
  {%- elif value is mapping -%}
    { {%- for key, item in value.items() -%}
      {{ lake_compactor._literal(key | string) }}: {{ lake_compactor._literal(item) }}{{ ', ' if not loop.last }}
    {%- endfor -%} }
  {%- elif value is sequence and value is not string -%}
    [{%- for item in value -%}{{ lake_compactor._literal(item) }}{{ ', ' if not loop.last }}{%- endfor -%}]
  {%- else -%}
    '{{ value | string | replace("'", "''") }}'
  {%- endif -%}
{%- endmacro %}
