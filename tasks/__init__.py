"""The steps of a flow as plain functions, and the thin Prefect tasks over them."""
