"""The methods with which an estimate writes itself to a file."""

from equiclass.formats.output import PathLike


class EstimateOutput:
    """Mixin of the estimates that can be saved and reported without a discovery result.

    :meta private:
    """

    def save(self, path: PathLike) -> None:
        """Write the estimate as JSON, which `load_estimate` reads.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        """
        from equiclass.views.estimates import write_estimate

        write_estimate(self, path)

    def report(self, path: PathLike) -> None:
        """Write a self-contained HTML page with the plot, the table and the notes of the estimate.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        """
        from equiclass.views.estimates import write_estimate_report

        write_estimate_report(self, path)

    def _repr_html_(self) -> str:
        raise NotImplementedError
