"""The package as it would be if every table of settings gained one more."""

import sys


def keys_with_a_new_setting(value, data):
    """The keys of `smoke` and `quick` when the new setting, whose default is 0, is `value`. Needs a fresh process."""
    assert "ocvqa.core.settings" not in sys.modules
    from ocvqa.core import settings as module

    declare = module.settings

    def settings(cls):
        cls.__annotations__["added_later"], cls.added_later = int, 0
        declared = declare(cls)
        declared.added_later = property(lambda self: value, lambda self, given: None)
        return declared

    module.settings = settings
    from release import pin

    with pin.presets_and_worlds_in(data):
        return {preset: pin.keys(preset) for preset in ("smoke", "quick")}
