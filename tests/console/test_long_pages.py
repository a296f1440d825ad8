"""What pages do when there is more than fits, and how they word advice."""

import re

from rayplex.console.words import options, prose, sentence


def test_the_picture_goes_on_in_another_page(site):
    names = [f"extra-{number:02}" for number in range(50)]
    for name in names:
        site.client.create_virtual_cluster(name, {})
    browser = site.signed_in(site.client)
    pages = [browser.get(site.url("virtual_clusters", parts=number)).text for number in (1, 2)]
    drawn = [re.findall(r'id="virtual-cluster-(extra-\d+)"', each) for each in pages]
    assert (len(drawn[1]), drawn[0] + drawn[1]) == (3, names)
    assert "?parts=2" in pages[0]


def test_a_selectors_choices_stay_text():
    assert options([('"', "<b>"), (2, 2)], 2) == (
        '<option value="&quot;">&lt;b&gt;</option><option value="2" selected>2</option>'
    )


def test_advice_names_the_consoles_own_control_where_it_has_one():
    assert prose("Held. `rayplex job release` puts it back.") == "Held. Release puts it back."
    assert sentence("See `rayplex cluster logs big`.") == "See Diagnostic Logs."
    assert prose("`rayplex secret set` stores one.") == "<code>rayplex secret set</code> stores one."


def test_a_choice_reaches_the_address_whole(site, visit):
    site.client.create_virtual_cluster("inner", {}, parent_id="ads")
    page = visit(site.client, "clusters/default/jobs")
    page.get_by_label("Virtual cluster", exact=True).select_option("ads##inner")
    page.wait_for_url("**/jobs?within=ads%23%23inner")
    page.get_by_label("Workspace").select_option("research")
    page.wait_for_url("**/w/research/jobs")
