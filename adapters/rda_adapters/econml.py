"""Everything fitted with econml: its estimators, its forests, and DoWhy's wrappers of them."""

from typing import Any

from rda_adapters import econml_dowhy, econml_estimators, econml_forests
from rda_adapters.recognition import comes_from
from rda_core.protocols import Foreign


def view(model: Any) -> Foreign | None:
    if comes_from(model, "econml.grf"):
        return econml_forests.view(model)
    return econml_estimators.view(model) or econml_dowhy.view(model)
