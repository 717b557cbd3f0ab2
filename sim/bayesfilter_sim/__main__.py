"""``python -m bayesfilter_sim`` is the ``bayesfilter`` command."""

from bayesfilter_sim.cli import main

if __name__ == "__main__":
    main()
