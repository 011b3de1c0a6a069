"""A fault of the server's set-up on the Bench."""

import html


def test_the_servers_setting_comes_first_and_the_presets_edit_is_named_a_workaround(user, server):
    server.error(500, "tools param requires --jinja flag", repeat=True)
    user.preset("tool-native")
    user.use(server.url)
    user.press(user.desk.bench, "run")
    on_the_server, in_the_preset = html.unescape(user.html()).split("Or work around it in the preset:")
    assert 'data-copy="--jinja"' in on_the_server
    assert "Put the tools in the prompt" in in_the_preset
    assert "Send it again" not in on_the_server + in_the_preset
