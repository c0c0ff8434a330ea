from surrogatebook import myst


def shout(text):
    return myst.replace_roles(text, lambda role: f"<{role.name}:{role.content.upper()}>")


def test_roles_are_replaced_and_all_else_is_kept():
    text = "# A {doc}`b`\n\n- *c*  {doc}`two\nlines <d>`\n\n| {x}`e` | {x}`f` |\n|---|---|\n"
    assert shout(text) == (
        "# A <doc:B>\n\n- *c*  <doc:TWO LINES <D>>\n\n| <x:E> | <x:F> |\n|---|---|\n"
    )


def test_a_role_that_is_shown_as_code_is_no_role():
    text = "Write `` {doc}`a` `` or `{name}`.\n\n```markdown\n{doc}`b`\n```"
    assert shout(text) == text


def test_a_directive_is_split_from_the_prose_around_it():
    text = "(top)=\nBefore\n\n````{figure} a.svg\n:alt: An a\n\n```\ncode\n```\n````\nAfter"
    figure = myst.Directive(
        name="figure", argument="a.svg", options={"alt": "An a"}, body="```\ncode\n```", line=4
    )
    assert list(myst.split_directives(text)) == ["Before\n", figure, "After"]


def test_a_directive_that_is_shown_as_code_is_no_directive():
    assert myst.directives("````markdown\n```{exercise}\n```\n````") == []


def test_the_title_is_no_comment_in_the_front_matter_or_the_code():
    page = "---\n# yaml\n---\n```python\n# python\n```\n\n# The title\n"
    assert next(myst.headings(page)).text == "The title"


def test_a_label_belongs_to_the_heading_just_under_it():
    page = "(a)=\n# One\n\n(b)=\nSome prose.\n\n## Two\n\n(c)=\n\n## Three\n"
    found = [(heading.text, heading.label) for heading in myst.headings(page)]
    assert found == [("One", "a"), ("Two", ""), ("Three", "c")]
