{% macro _say(message) %}
  {% do log('lake_compactor: ' ~ message, info=true) %}
{% endmacro %}


{% macro _say_status(name, status, reason) %}
  {% if status == 'failed' %}
    {% do exceptions.warn('lake_compactor: %s: failed: %s' % (name, reason)) %}
  {% else %}
    {% do lake_compactor._say('%s: %s: %s' % (name, status, reason)) %}
  {% endif %}
{% endmacro %}


{% macro _say_compacted(name, status, files_in, files_out, reason) %}
  {% if status in ('merged', 'rewritten', 'planned') %}
    {% do lake_compactor._say('%s: %s %d files into %d' % (name, status, files_in, files_out)) %}
  {% else %}
    {% do lake_compactor._say_status(name, status, reason) %}
  {% endif %}
{% endmacro %}
