# Three deployments of one flow. `prefect deploy --all` reads these from the environment:
#   DISSENSUS_SPEECHES, DISSENSUS_VOTES   the input: a path, glob or URL that the Prefect worker can reach
#   DISSENSUS_OUT                         the store, such as s3://bucket/prefix
#   DISSENSUS_CLUSTER                     a Dask scheduler; leave it unset for a cluster on the worker's machine
# Prefect stores parameters in plain text, so keys belong in the workers' environment and never here.
name: dissensus
pull: []  # The worker has dissensus installed, and fetches no code.

definitions:
  deployment: &deployment
    entrypoint: dissensus.flows.measure.measure
    work_pool:
      name: dissensus
    # The store's lease serializes runs. A concurrency limit would crash a run when the server restarts, because
    # Prefect keeps that limit's lease in memory.
  cluster: &cluster
    address: "{{ $DISSENSUS_CLUSTER }}"

deployments:
  - <<: *deployment
    name: speeches-nightly
    description: Measure new speeches on the store's pinned vocabulary, so that published values do not change.
    schedules:
      - cron: "30 3 * * *"
        timezone: UTC
        slug: nightly
    parameters:
      speeches: "{{ $DISSENSUS_SPEECHES }}"
      out: "{{ $DISSENSUS_OUT }}"
      settings:
        speeches:
          vocabulary_from: pinned
        cluster: *cluster

  - <<: *deployment
    name: votes-weekly
    description: Fit the vote model, if the votes have changed.
    schedules:
      - cron: "30 5 * * 0"
        timezone: UTC
        slug: weekly
    parameters:
      votes: "{{ $DISSENSUS_VOTES }}"
      out: "{{ $DISSENSUS_OUT }}"
      settings:
        cluster: *cluster

  - <<: *deployment
    name: on-demand
    description: Run both analyses concurrently.
    parameters:
      speeches: "{{ $DISSENSUS_SPEECHES }}"
      votes: "{{ $DISSENSUS_VOTES }}"
      out: "{{ $DISSENSUS_OUT }}"
      settings:
        speeches:
          vocabulary_from: pinned
        cluster: *cluster
