"""Why a model has no estimate: errors that name the terms at fault, and the ways out."""
