"""What a user does on any page."""


def choose(page, label, option):
    """In a selector that leads to another page."""
    with page.expect_navigation():
        page.get_by_label(label, exact=True).select_option(option)


def click(within, name):
    """The link or button of that name that is possible at present."""
    found = within.get_by_role("link", name=name, exact=True)
    found.or_(within.get_by_role("button", name=name, exact=True, disabled=False)).click()


def fill(page, **fields):
    """An underscore in a name is a space in the label."""
    for label, value in fields.items():
        page.get_by_role("textbox", name=label.replace("_", " "), exact=True).fill(str(value))


def row(page, name):
    return page.get_by_role("row").filter(has=page.get_by_role("rowheader").get_by_text(name, exact=True))


def error_of(page, label):
    return page.locator(".field").filter(has=page.get_by_label(label, exact=True)).locator(".error")


def go_to(page, section):
    click(page.get_by_role("navigation", name="Sections"), section)
