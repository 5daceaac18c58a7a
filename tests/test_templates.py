"""A template prints what Jinja's own sandbox prints, reaches no further, and reads a history a few times at most."""

import cProfile
import random

import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment

from gateway.errors import InvalidRequest
from gateway.prompt.template import Template

STOCK = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])


def each(body):
    """`body` for each message, with `{` and `}` for the delimiters of a statement and `[[`, `]]` for an expression."""
    source = "{set ns = namespace()}{for m in messages}{set at = loop.index0}" + body + ";{endfor}"
    return source.replace("{", "{% ").replace("}", " %}").replace("[[", "{{ ").replace("]]", " }}")


def by_id(test="c.id == m.answers", then="[[c.name]]", calls="p.calls"):
    return f"{{for p in messages}}{{if p.calls}}{{for c in {calls}}}{{if {test}}}{then}{{endif}}{{endfor}}{{endif}}{{endfor}}"


def last_match(test="p.calls and loop.index0 < at", then="{set ns.last = loop.index0}"):
    return f"{{set ns.last = -1}}{{for p in messages}}{{if {test}}}{then}{{endif}}{{endfor}}[[ns.last]]"


def flagged(body, over="range(at + 1, messages | length)"):
    return f"{{set ns.done = false}}{{for k in {over}}}{body}{{endfor}}"


NEXT_USER = "{if messages[k].role == 'user'}{set ns.done = true}[[k]]{endif}"
SCANS = [
    by_id(),
    by_id("m['answers'] == c['id'] and c.name != 'b'"),
    by_id(then="[[c.name]]{break}"),
    last_match(),
    flagged("{if not ns.done}" + NEXT_USER + "{endif}"),
    flagged("{if ns.done}{elif k.role == 'user'}{set ns.done = true}{else}[[k.role]]{endif}", "messages[at:]"),
]
LOOK_ALIKES = [
    by_id("c.id == m.answers or c.name == 'a'"),
    by_id("c.id != m.answers"),
    by_id("c.id == p.answers"),
    by_id("absent is defined and c.id == absent.id"),
    by_id(then="[[loop.index]]"),
    by_id(then="[[c.name]]{else}-"),
    by_id(calls="m.calls or []"),
    by_id(calls="p.tuples"),
    "{set ns.id = m.answers}" + by_id("c.id == ns.id", "[[c.name]]{set ns.id = 'id3'}"),
    "{for p in messages}{if p.answers == m.answers}x{endif}{endfor}",
    "{for p in messages}{if p.role == m.role}[[p.answers]]{endif}{else}none{endfor}",
    "{for p in messages[at:]}{if p.role == m.role}[[p.answers]]{endif}{endfor}",
    last_match("p.calls and loop.index0 <= at"),
    last_match("p.calls or loop.index0 < at"),
    last_match("ns.last < 0 and loop.index0 < at"),
    last_match("not loop.first and loop.index0 < at"),
    last_match(then="{set ns.last = loop.index0}."),
    last_match(then="{set ns.last = ns.last + 1}"),
    "{set at = at - 5}" + last_match(),
    "{set at = at / 2}" + last_match(),
    flagged("{if not ns.done}" + NEXT_USER + "{else}-{endif}"),
    flagged("{if not ns.done}" + NEXT_USER + "{endif}-"),
    flagged("{if not k.calls}[[k.role]]{endif}", "messages[at:]"),
    flagged("{if not loop.first}[[k]]{endif}"),
    "{set rest = messages | map(attribute='role')}"
    + flagged("{if not ns.done}{set ns.done = true}{endif}", "rest")
    + "[[rest | list]]",
    "[[messages | selectattr('answers', 'equalto', m.answers) | list]][[messages | selectattr('calls') | list]]",
    "[[m.absent]][[m['absent'] is defined]][[m.items() | list]][[m['items'] is callable]][[m.get('role').split('s')]]",
    "[[loop.last]][[loop.previtem is defined]][[loop.revindex]][[m.role.strip().upper()]][[m.role.split(sep='e')]]",
    "{set ns.values = at}{set ns._x = 1}[[ns.values]][[ns['values'] ]][[ns | attr('values')]][[ns._x]][[ns.no]][[ns]]",
    "[[loop.index]][[loop.first]][[loop.last]]{for c in m.calls or []}[[loop.index0]][[loop.last]]{else}[[loop.index]]{endfor}",
    "{for c in messages[:loop.index]}[[loop.index]][[loop.last]]{endfor}[[loop.index]]",
    "{for c in m.calls or []}[[loop.revindex]][[loop.first]]{endfor}[[loop.first]]",
    "{for c in messages[:loop.index] if c.calls}[[loop.index]][[loop.last]]{endfor}[[loop.index0]]",
    "{for c in messages[:4] if loop.first or c.calls}[[c.role]]{endfor}",
    "{for k, v in m.items()}{if loop.first}{continue}{endif}[[k]][[loop.last]]{endfor}{for x in m.absent}[[loop.index]]{endfor}",
    "{set outer = loop}{for c in m.role}[[outer.index]][[loop.index]]{endfor}[[loop.cycle('a', 'b')]]",
    "{set rest = messages | map(attribute='role')}{for r in rest}{if loop.index > 1}{break}{endif}{endfor}[[rest | list]]",
    "{for c in [m.role, [1, [2] ] ] recursive}[[loop.index]]{if c is sequence and c is not string}[[loop(c)]]{endif}{endfor}",
    "{macro at_end()}[[caller()]]{endmacro}{call at_end()}[[loop.last]]{endcall}{set text}[[loop.index]]{endset}[[text]]",
    "[[m.calls is defined]][[m.absent is none]][[m.role is not string]][[m.items is defined]][[ns.no is defined]][[absent is none]]",
    "[[m.get('calls') is none]][[(m.calls if m.calls) is defined]][[m.role.upper is defined]][[m.role._x is defined]]",
    "{macro say(a, b=2)}[[a]][[b]]{endmacro}{set d = dict(get=say)}[[d['get'](at)]][[say(b=at, a=m.role)]]",
]


def history(size):
    rng, messages = random.Random(size), []
    for number in range(size):
        message = {"role": rng.choice(["user", "assistant", "tool"])}
        if message["role"] == "assistant":
            calls = [{"id": f"id{number - n}", "name": rng.choice("abc")} for n in range(rng.randrange(3))]
            message |= {"calls": calls, "tuples": tuple(calls)}
        elif message["role"] == "tool":
            message["answers"] = f"id{number - rng.randrange(4)}"
        messages.append(message)
    return messages


@pytest.mark.parametrize("body", SCANS + LOOK_ALIKES)
def test_the_output_is_that_of_stock_jinja(body):
    ours, stock = Template(each(body), {}), STOCK.from_string(each(body))
    for size in (0, 1, 5, 40, 41):
        context = {"messages": history(size)}
        assert ours.render(context) == stock.render(context)


@pytest.mark.parametrize("body", SCANS)
def test_a_search_for_each_message_does_not_read_the_whole_history(body):
    template = Template(each("{if m.answers}" + body + "{endif}"), {})

    def calls_for(size):
        messages = history(size)
        with cProfile.Profile() as profile:
            template.render({"messages": messages})
        return sum(entry.callcount for entry in profile.getstats())

    assert calls_for(1000) < 20 * calls_for(100)


@pytest.mark.parametrize(
    "expression",
    [
        "m.__class__.__mro__",
        "m['__class__'].__mro__",
        "m.get.__self__.clear()",
        "m.pop('role')",
        "m.update(role='x')",
        "m.role.strip.__self__.__class__.__base__",
        "'{0.__class__.__mro__}'.format(m)",
        "ns.__dict__.clear()",
        "ns.__init__.__globals__.keys()",
        "loop._iterable.pop()",
        "messages.append(1)",
    ],
)
def test_a_template_cannot_leave_the_sandbox(expression):
    messages = [{"role": "user"}]
    template = Template("{% set ns = namespace() %}{% for m in messages %}{{ " + expression + " }}{% endfor %}", {})
    with pytest.raises(InvalidRequest, match="unsafe"):
        template.render({"messages": messages})
    assert messages == [{"role": "user"}]
