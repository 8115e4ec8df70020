"""Node label prediction: features, base models, a stack, a calibrator and a decision rule."""
