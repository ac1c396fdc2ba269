package memdisk

import (
	"fmt"
	"strconv"
	"syscall"
)

// Goal is something that the daemon is asked to bring about.
type Goal struct {
	Name string
	// Start starts a process. Each call of pass is one try, and nil means "done".
	Start func(disk *Disk) (pass func() error)
	// Reached says what is wrong with a state that was reported as done.
	Reached func(State) error
}

// Scenario is a change to interrupt.
type Scenario struct {
	Before State
	Change Goal
	// Instead is what may be asked for after an interruption, beside the change itself.
	Instead []Goal
	// Sound says what is wrong with a state that was left at any moment.
	Sound func(State) error
}

// Coverage counts what Check has tried.
type Coverage struct {
	// Calls is the number of calls in the change, and States that of the different states that power cuts left.
	Calls, States int
}

// Check interrupts the change at each of its calls, in three ways: the power is
// cut; the process is killed, and another goes on; or the call fails with ENOSPC,
// and the process tries again. In the last two, the power is then cut at each
// later call. Whatever survives must be sound, each goal must be reached from it,
// and what is reported as done must outlast one more cut.
func Check(s Scenario) (Coverage, error) {
	c := checker{Scenario: s, goals: append([]Goal{s.Change}, s.Instead...), tried: map[string]bool{}, survived: map[string]bool{}}
	moments, err := c.pursue(s.Change, New(s.Before), "", never)
	if err != nil {
		return Coverage{}, err
	}
	killed := map[string]bool{}
	for call, m := range moments {
		if _, err := c.pursue(s.Change, New(s.Before), "ENOSPC "+m.when+", ", call); err != nil {
			return Coverage{}, err
		}
		if !firstTime(killed, m.fingerprint) {
			continue
		}
		for _, goal := range c.goals {
			if _, err := c.pursue(goal, m.disk.clone(), "a kill "+m.when+", then "+goal.Name+", ", never); err != nil {
				return Coverage{}, err
			}
		}
	}
	return Coverage{Calls: len(moments), States: len(c.survived)}, nil
}

const never = -1

type checker struct {
	Scenario
	goals []Goal
	// tried has the disks whose power has been cut, and survived the states that this left.
	tried, survived map[string]bool
}

// moment is a disk just before a call.
type moment struct {
	when, fingerprint string
	disk              *Disk
}

// pursue runs a goal to its end with one call failing, and cuts the power at each call.
func (c *checker) pursue(goal Goal, disk *Disk, prefix string, failing int) (moments []moment, _ error) {
	var calls int
	var last moment
	disk.before = func(verb, name string, _ bool) error {
		if calls++; calls-1 == failing {
			return syscall.ENOSPC
		}
		if calls > failing { // Until then it is the run in which nothing fails.
			if last.disk == nil || disk.changedSince(last.disk) {
				last = moment{fingerprint: disk.fingerprint(), disk: disk.clone()}
			}
			last.when = "at call " + strconv.Itoa(calls) + " (" + verb + " " + name + ")"
			moments = append(moments, last)
		}
		return nil
	}
	pass := goal.Start(disk)
	err := pass()
	if err != nil && failing != never {
		err = pass()
	}
	if err := checkDone(goal, disk, err); err != nil {
		return nil, fmt.Errorf("%s%w", prefix, err)
	}
	for _, m := range moments {
		if err := c.cutPower(m); err != nil {
			return nil, fmt.Errorf("%sa power cut %s: %w", prefix, m.when, err)
		}
	}
	return moments, nil
}

func (c *checker) cutPower(m moment) error {
	if !firstTime(c.tried, m.fingerprint) {
		return nil
	}
	for _, state := range m.disk.Survivors() {
		if !firstTime(c.survived, state.String()) {
			continue
		}
		if err := c.Sound(state); err != nil {
			return fmt.Errorf("%w, in:%v", err, state)
		}
		for _, goal := range c.goals {
			disk := New(state)
			if err := checkDone(goal, disk, goal.Start(disk)()); err != nil {
				return fmt.Errorf("%w\nafter starting from:%v", err, state)
			}
		}
	}
	return nil
}

// checkDone checks the outcome of a goal's last pass.
func checkDone(goal Goal, disk *Disk, err error) error {
	if err != nil {
		return fmt.Errorf("%s fails: %w", goal.Name, err)
	}
	for _, state := range disk.Survivors() {
		if err := goal.Reached(state); err != nil {
			return fmt.Errorf("%s is reported as done, but %w, in:%v", goal.Name, err, state)
		}
	}
	return nil
}

func firstTime(seen map[string]bool, key string) bool {
	first := !seen[key]
	seen[key] = true
	return first
}
