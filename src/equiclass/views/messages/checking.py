"""The wording of the messages in `checking.messages`."""

from equiclass.checking import messages
from equiclass.errors import format_list
from equiclass.views.messages.registry import format_message


@format_message.register
def _format_unmeasured_nodes(message: messages.UnmeasuredNodes) -> str:
    return (
        "These nodes have no column, and were treated as unmeasured: "
        f"{format_list(message.names, 20)}. Check their spelling if that is not intended."
    )


@format_message.register
def _format_excluded_node(message: messages.ExcludedNode) -> str:
    return f"{message.name} was treated as unmeasured, as its column is excluded: {message.reason}."


@format_message.register
def _format_small_experiments(message: messages.SmallExperiments) -> str:
    return (
        f"These experiments have fewer than {message.min_row_count} rows, too few to test on their "
        f"own: {format_list(message.labels)}."
    )


@format_message.register
def _format_untested_directions(message: messages.UntestedDirections) -> str:
    if message.reason == "no_targets":
        return "The experiments test directions only if their targets are given with `targets=`."
    return (
        "Groups and experiments do not test the directions of a MAG or a PAG, whose arrows may be "
        "indirect or confounded. Pass a DAG with latent nodes instead."
    )


@format_message.register
def _format_unrestricted_lags(message: messages.UnrestrictedLags) -> str:
    return (
        "The graph has no lagged node, so it was tested within a time step, given every variable "
        f"up to lag {message.max_lag}."
    )


@format_message.register
def _format_unweighted_tests(message: messages.UnweightedTests) -> str:
    return (
        f"The sampling weights in {message.column} apply to effects, but not to the tests. If the "
        "sampling depends on a common effect of two variables, it can make their test fail."
    )


@format_message.register
def _format_incomplete_pag(_: messages.IncompletePag) -> str:
    return (
        "No DAG with latent nodes has exactly this PAG, so the tests are those of one orientation "
        "of its circles, and another orientation may pass."
    )
