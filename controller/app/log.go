package app

import "github.com/go-logr/logr"

// withoutLeaseLost keeps the manager from logging a lease that it gave up as one that it
// lost. It logs that error only while it stops; a real loss is the error that Run returns.
func withoutLeaseLost(log logr.Logger) logr.Logger {
	if log.IsZero() {
		return log
	}
	return log.WithSink(leaseFilter{log.GetSink()})
}

type leaseFilter struct{ logr.LogSink }

func (f leaseFilter) Error(err error, message string, keysAndValues ...any) {
	if err == nil || err.Error() != "leader election lost" { // controller-runtime does not export it.
		f.LogSink.Error(err, message, keysAndValues...)
	}
}
