import pytest

from orchestra.core.extensions import Extensions
from orchestra.core.messages import Reply, Usage
from orchestra.evals.ask import SingleModel
from orchestra.evals.shared_budget import OutOfMoney, Share
from tests.support.pools import Scripted


async def test_calls_that_share_a_budget_add_up_at_the_assumed_price():
    model, allocation = Scripted(*[Reply("long", usage=Usage(400_000, 0))] * 3), Share(10)
    single_model = await SingleModel.of({"model": "x/m"}, Extensions(models={"x/m": model}))
    for _ in range(2):
        assert (await single_model.say("Hi", allocation)).cost_usd is None
    with pytest.raises(OutOfMoney):
        await single_model.say("Hi", allocation)
    assert (allocation.spent, allocation.cost_usd, len(model.requests)) == (12, None, 2)
