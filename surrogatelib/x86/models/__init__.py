"""Neural surrogates that predict the cycles per iteration of an x86-64 basic block.

There are four kinds. `bottleneck` is built for speed, and starts from the CPU's table. `bag` is
nearly as fast, and learns every cost itself. `flow` is built for accuracy on hardware, and `bert`
is that of Renda et al. Each kind's file holds two classes. The *candidate*, such as `Bag`, holds
the hyperparameters, and its `fit` returns the trained *surrogate*, such as `BagSurrogate`. The
torch network is in a second file, so that predicting does not load torch.

`surrogate` and `form_surrogate` hold the base classes, and `vocabulary` names the instructions for
`bag` and `flow`. `error_bars` gives intervals, which `guard` uses. `generated` and `wide_coverage`
augment training data, and `shipped` loads the models that we ship. The glossary in
`features/__init__.py` defines block, form, loop, path and role.
"""
