{# Keeps a snapshot from expiring, by default the latest. Further keyword arguments go to pin_snapshot. #}
{% macro pin_snapshot(name, lake=none) %}
  {{ return(lake_compactor._when_committed('pin_snapshot', none, lake, dict(kwargs, name=name))) }}
{% endmacro %}


{% macro unpin_snapshot(name, lake=none) %}
  {{ return(lake_compactor._when_committed('unpin_snapshot', none, lake, dict(kwargs, name=name))) }}
{% endmacro %}


{% macro _change_pin(function, lake, arguments) %}
  {% set query = 'select name, status, snapshot_id from ' ~ lake_compactor._call(function, lake, arguments) %}
  {% for name, status, snapshot in run_query(query) %}
    {% do lake_compactor._say('%s: pin %s: %s: snapshot %d' % (lake, name, status, snapshot)) %}
  {% endfor %}
{% endmacro %}
