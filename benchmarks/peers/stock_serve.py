"""A flow that does nothing, served as Prefect's quickstart shows. Run it as a script."""

from prefect import flow


@flow
def nothing() -> None:
    pass


if __name__ == "__main__":
    nothing.serve(name="stock")
