"""``python -m bayesfilter_sim`` is the ``bayesfilter`` command."""

from bayesfilter_sim.cli import run

if __name__ == "__main__":
    run()
