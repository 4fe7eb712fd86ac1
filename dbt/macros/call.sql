{# The SQL that calls a function of the extension. The policy 'stored' is the one that a call gets by naming none. #}
{% macro _call(function, lake, arguments) -%}
  system.main.{{ function }}(
    {{ lake_compactor._literal(lake) }}
    {%- for name, value in arguments.items() if value is not none and (name, value) != ('policy', 'stored') %},
      "{{ name | replace('"', '""') }}" => {{ lake_compactor._literal(value) }}
    {%- endfor %}
  )
{%- endmacro %}
