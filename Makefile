# Each target does its own set-up, into .venv/.
BIN := $(CURDIR)/.venv/bin
RUN := PATH="$(BIN):$$PATH"
PYTEST := $(RUN) OMP_NUM_THREADS=1 pytest --numprocesses auto --maxprocesses 4 --dist loadfile
PROFILE ?= quick

.PHONY: book env test lint unit-tests check-release clean

book: env
	$(RUN) surrogatelib book --profile $(PROFILE)

env: .venv/.ready

.venv/.ready: environment.yml pyproject.toml requirements.lock scripts/make_env.sh
	sh scripts/make_env.sh
	touch $@

lint: env
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) lint-imports
	$(RUN) mypy

unit-tests: env
	$(PYTEST)

# The tests start hundreds of processes, which may not be allowed to cache our bytecode themselves.
# nbval runs the executed smoke chapters again, and compares each cell's output with the first run's.
test: env
	$(RUN) python -m compileall -q surrogatelib book/surrogatebook
	$(MAKE) --jobs 2 lint unit-tests
	$(RUN) surrogatelib book --profile smoke
	$(RUN) ruff check _build/stage/*.ipynb
	SURROGATELIB_PROGRESS=/dev/null $(PYTEST) --nbval --nbval-current-env _build/stage/*.ipynb

# One file holds most of this time, so its tests are shared out among the workers.
# Some records take hours to make again, so a stale one may stay if it says why.
check-release: env
	$(PYTEST) --dist worksteal -m release
	$(RUN) python -m surrogatebook.freshness

clean:
	rm -rf _build
