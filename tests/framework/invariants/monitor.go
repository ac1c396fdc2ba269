package invariants

// Monitor judges API changes one at a time, as they happen. It leaves out what
// Check learns from the hosts' journals.
type Monitor struct{ replay *replay }

// NewMonitor returns a monitor of an empty cluster.
func NewMonitor(rules Rules) Monitor {
	r := newReplay(rules)
	r.judging = true
	return Monitor{r}
}

// Apply takes the next change in etcd's order, and returns the promises that it breaks.
func (m Monitor) Apply(change Change) []Violation {
	m.replay.violations = nil
	m.replay.apply(change)
	return m.replay.violations
}
