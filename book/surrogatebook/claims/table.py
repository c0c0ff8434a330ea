"""Claims as a table in which a verdict stays beside its claim, however narrow the screen.

The table has only two columns, and a claim's details go in a row beneath. So it needs no style
sheet, which a notebook would not have.
"""

from collections.abc import Sequence

import jinja2
import pandas as pd

FIGURES = ("published", "ours (95% interval)", "needed")

_TEMPLATE = jinja2.Template(
    """\
{#- Jupyter would align the cells to the right. -#}
{% set left %}style="text-align: left"{% endset -%}
<table class="results claims">
{% if caption %}<caption>{{ caption }}</caption>{% endif %}
<thead><tr><th {{ left }}>claim</th> <th {{ left }}>verdict</th></tr></thead>
{% for statement, row in rows.iterrows() -%}
<tbody>
<tr>
<th scope="row" {{ left }}>
{% if with_links %}<a href="{{ row['link'] }}">{{ statement }}</a>
{% else %}{{ statement }}
{% endif %}({{ row['where'] | replace(" ", "\N{NO-BREAK SPACE}", 1) }})
</th>
<td {{ left }}><b>{{ row['verdict'] }}</b></td>
</tr>
<tr><td colspan="2" {{ left }}><div>
{% for name in details if row[name] -%}
<div><i>{{ name }}:</i> {{ row[name] }}</div>
{% endfor -%}
</div></td></tr>
</tbody>
{% endfor -%}
</table>""",
    autoescape=True,
)


def show_verdicts(
    rows: pd.DataFrame,
    details: Sequence[str] = FIGURES,
    *,
    caption: str = "",
    with_links: bool = True,
) -> None:
    """Show rows of the scorecard.

    Args:
        rows: As `scorecard` gives them.
        details: The columns to show under each claim.
        caption: The table's title.
        with_links: Whether a claim links to its evidence. Such links work only on the book's pages.
    """
    from IPython.display import HTML, display  # the verdicts can be had without IPython

    markup = _TEMPLATE.render(rows=rows, details=details, caption=caption, with_links=with_links)
    display(HTML(markup))
