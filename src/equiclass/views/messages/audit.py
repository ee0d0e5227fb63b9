"""The wording of the messages in `audit.messages`."""

from equiclass.audit import messages
from equiclass.views.messages.registry import format_message

_CLAIMS: dict[messages.ClaimName, str] = {
    "members_acyclic": "every listed DAG is acyclic",
    "pattern_matches_oracle": "skeletons and v-structures select the oracle's DAGs",
    "accepted_dags_equivalent": "accepted DAGs share the d-separations",
    "rejected_dags_differ": "rejected DAGs differ in their d-separations",
    "directed_edges_invariant": "directed edges occur in every DAG",
    "undirected_edges_reversible": "undirected edges occur in both directions",
    "intervention_refines": "an intervention only refines the class",
    "sizes_match": "the sizes match",
    "pag_adjacencies": "the PAG joins the pairs that no set separates",
    "enumerated_mags": "the listed MAGs are those with the same m-separations",
    "accepted_mags": "the accepted MAGs are those with the same m-separations",
    "pag_marks_invariant": "the PAG has a mark exactly if all MAGs share it",
    "triplet_independent": "Y.n and X.m are independent given X.n",
    "mirror_triplet_dependent": "X.n and Y.m are dependent given Y.n",
    "causes_dependent": "X.n and X.m are dependent given Y.n",
    "varying_equals_intervention": "varying mechanisms act as single-node experiments",
    "engine_partition": "the engine finds the same classes",
    "all_varying_identifies": "the DAG is identified if all mechanisms vary",
    "known_class_counts": "the numbers of classes match the known values",
    "one_row_independent": "one other row of the group shows no dependence",
    "two_rows_dependent": "two other rows of the group show dependence",
    "known_dag_count": "the number of DAGs matches the known value",
    "exact_probabilities": "exact probabilities match the sum over all DAGs",
    "exact_draws": "exact draws match the probabilities of arrows and compelled arrows",
    "mcmc_draws": "MCMC draws match the probabilities of arrows and compelled arrows",
}


@format_message.register
def _format_claim(message: messages.Claim) -> str:
    return _CLAIMS[message.name]


@format_message.register
def _format_intervention_case(message: messages.InterventionCase) -> str:
    interventions = " ".join(f"do({', '.join(targets)})" for targets in message.target_sets)
    return f"{message.name}, {interventions or 'observed'}"


@format_message.register
def _format_latent_case(message: messages.LatentCase) -> str:
    return f"{message.name}, {', '.join(message.hidden) or 'any cause'} hidden"


@format_message.register
def _format_group_case(message: messages.GroupCase) -> str:
    return "groups, X -> Y" if message.example == "asymmetry" else "groups, counterexample"


@format_message.register
def _format_exhaustive_case(message: messages.ExhaustiveCase) -> str:
    subject = "groups" if message.subject == "groups" else "probabilities"
    return f"{subject}, {message.node_count} nodes"


@format_message.register
def _format_orientation_counts(message: messages.OrientationCounts) -> str:
    return (
        f"{message.member_count} of {message.orientation_count} acyclic orientations in the "
        f"class; {message.separation_count} independences"
    )


@format_message.register
def _format_mag_counts(message: messages.MagCounts) -> str:
    return f"{message.member_count} of {message.candidate_count} ancestral graphs in the class"


@format_message.register
def _format_separation_count(message: messages.SeparationCount) -> str:
    return f"{message.separation_count} independences between two rows"


@format_message.register
def _format_class_counts(message: messages.ClassCounts) -> str:
    class_counts = ", ".join(map(str, message.class_counts))
    return f"{message.dag_count} DAGs in {class_counts} classes as more mechanisms vary"


@format_message.register
def _format_conditional_probabilities(message: messages.ConditionalProbabilities) -> str:
    given_one_row = ", ".join(map(str, message.given_one_row))
    given_two_rows = ", ".join(map(str, message.given_two_rows))
    return f"{given_one_row} given one other row; {given_two_rows} given two"


@format_message.register
def _format_sampler_error(message: messages.SamplerError) -> str:
    return f"{message.dag_count:,} DAGs; the samplers' maximum error is {message.max_error:.3f}"
