"""Chat templates that use what models' own use, and some that are wrong."""

EXPRESSIONS = [
    "messages | length, messages[0]['role'], messages[-1].content, messages[1:] | length",
    "messages[0].content | trim | upper, 'a,b'.split(',')[1], ' x '.strip() ~ 1 ~ none",
    "messages | selectattr('role', 'equalto', 'user') | map(attribute='content') | join('+')",
    "messages | rejectattr('role', 'in', ['user']) | list | length, messages[::-1][0].role",
    "(7 // 2, 7 % 3, -7 // 2, 2 * 3 + 1, 'ab' * 2, [1] + [2]) | list",
    "1 < 2 and not false, 'a' in 'cat', 3 not in [1, 2], none is none, x is defined",
    "x | default('none given'), 'a' if x else 'b', messages[0].get('name', 'anon')",
    "messages[0].content is string, messages is iterable, messages[0] is mapping, 1 is number",
    "{'a': [1, 'é\"', true, none]} | tojson, messages[0].items() | list | length",
    "'Hello'.startswith('He'), 'Hello'.endswith('x'), 'a b'.replace(' ', '_'), 'ab' | capitalize",
    "'<a>b</a>c'.split('</a>')[-1].lstrip('\\n'), 'é東x'[1:], 'é東x' | length, range(3) | last",
    "messages | first | tojson, eos_token, bos_token is defined, tools is none",
]
RIGHT = [
    *("{% for each in [" + each + "] %}{{ each }};{% endfor %}" for each in EXPRESSIONS),
    "{% for m in messages %}{{ loop.index0 }}{{ loop.first }}{{ loop.last }}{% endfor %}",
    "  {% if messages %}\n  a\n  {% endif %}\n  {{- ' b ' -}}  \n{# note #}\n c {#- note -#} d\n",
    "{% set ns = namespace(n=0) %}{% for m in messages if m.role == 'user' %}"
    "{% set ns.n = ns.n + 1 %}{% set lost = 1 %}{% endfor %}{{ ns.n }}{{ lost }}",
    "{% if messages[0].role == 'system' %}{% set messages = messages[1:] %}{% elif 1 %}no{% else %}"
    "never{% endif %}{% for m in messages %}{% if loop.index > 2 %}{% break %}{% endif %}"
    "{{ '<|start|>' + m['role'] + '\\n' + m['content'] + eos_token }}{% endfor %}",
    "{% macro turn(m, end='.') %}[{{ m.role }}]{{ end }}{% endmacro %}"
    "{% for m in messages %}{{ turn(m) }}{{ turn(m, end='!') }}{% endfor %}",
    "{% set block %}x{{ 1 }}{% endset %}{{ block }}"
    "{% for a, b in [[1, 2]] %}{{ a + b }}{% endfor %}"
    "{% for a in [] %}{% else %}empty{% endfor %}",
    "{% if tools %}{{ tools | dictsort }}{{ tools.append(1) }}{% endif %}a",
    "{{ tools | selectattr('type') | list | length }}",
    "a\r\n{% if true %}\r\nb\r\n{% endif %}\r\nc",
]
WRONG = {
    "{{ raise_exception('Roles must alternate') }}": "Roles must alternate",
    "{% for m in messages %}": "endfor",
    "{{ messages | shuffle }}": "shuffle",
    "{% include 'secrets' %}": "include",
    "{{ missing.member }}": "member",
    "{{ 'a' * 100000000000 }}": "template",
    "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}": "template",
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}": "template",
    "{{ " + "(" * 5000 + " }}": "template",
}
