package app

import "github.com/go-logr/logr"

// leaseLost is controller-runtime's error, which it does not export.
const leaseLost = "leader election lost"

// quietOnStop keeps the manager from logging a lease that it gave up as one that it lost.
func quietOnStop(log logr.Logger, stop <-chan struct{}) logr.Logger {
	if log.IsZero() {
		return log
	}
	return log.WithSink(stopSink{log.GetSink(), stop})
}

type stopSink struct {
	logr.LogSink
	stop <-chan struct{}
}

func (s stopSink) Error(err error, message string, keysAndValues ...any) {
	select {
	case <-s.stop:
		if err != nil && err.Error() == leaseLost {
			return
		}
	default:
	}
	s.LogSink.Error(err, message, keysAndValues...)
}
