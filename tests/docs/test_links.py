import os
from urllib.parse import urlsplit

import manual
import pytest


def resolves(page, link):
    path = (manual.ROOT / page).parent / link.path if link.path else manual.ROOT / page
    return path.exists() and (not link.fragment or link.fragment in manual.anchors(path))


@pytest.mark.parametrize("page", manual.PAGES)
def test_relative_links_lead_to_a_file_and_a_heading(page):
    relative = [link for link in map(urlsplit, manual.links(page)) if not link.scheme]
    assert [link.geturl() for link in relative if not resolves(page, link)] == []


def test_the_readme_links_every_page():
    linked = {os.path.normpath(urlsplit(link).path) for link in manual.links("README.md")}
    assert set(manual.PAGES) - linked == {"README.md"}


def test_a_broken_link_is_seen():
    links = ["contract.md#rules", "contract.md#nonesuch", "nonesuch.md", "#nonesuch"]
    assert [resolves("docs/asv.md", urlsplit(link)) for link in links] == [True, False, False, False]
