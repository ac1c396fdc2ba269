// Package doctor checks an installation. Gather reads the cluster and changes
// nothing; Diagnose checks what was read, and says how to fix each finding.
package doctor

import (
	"fmt"
	"slices"
	"strings"
)

// Result is how a check came out.
type Result string

// The results. A check with a finding has failed, even if part of it could not be made.
const (
	Passed    Result = "Passed"
	Failed    Result = "Failed"
	Unchecked Result = "Unchecked"
)

// Report has every check, in the order in which to fix them.
type Report struct {
	Checks []Check `json:"checks"`
}

// Check is the answer to one question.
type Check struct {
	Name   string `json:"name"`
	Result Result `json:"result"`
	// Summary says what was seen, if the check passed.
	Summary  string    `json:"summary,omitempty"`
	Findings []Finding `json:"findings,omitempty"`
	// Warnings are risks that stop nothing, and leave the result as it is.
	Warnings []Finding `json:"warnings,omitempty"`
	// Hosts describes each host, in the one check that is about them.
	Hosts []Host `json:"hosts,omitempty"`
	// Gaps say what could not be checked, and why.
	Gaps []string `json:"gaps,omitempty"`
}

// Finding is something wrong.
type Finding struct {
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
	// Command, if there is one, belongs to the remedy.
	Command string `json:"command,omitempty"`
}

// Diagnose runs every check on the facts.
func Diagnose(f *Facts) Report {
	secrets, hooks := checkSecrets(f), checkHooks(f)
	return Report{Checks: []Check{
		checkCRDs(f), checkController(f), checkRoles(f), checkAdmission(f), secrets, hooks, checkNotifications(f),
		checkService(f), checkDaemons(f), checkLocking(f), checkHosts(f), checkUpdaters(f),
		checkSelectors(f), checkPools(f, secrets.Result == Failed, hooks.Result == Failed),
	}}
}

// Count returns how many checks had that result.
func (r Report) Count(result Result) int {
	count := 0
	for _, check := range r.Checks {
		if check.Result == result {
			count++
		}
	}
	return count
}

func (c *Check) find(finding Finding) { c.Findings = append(c.Findings, finding) }

func (c *Check) warn(warning Finding) { c.Warnings = append(c.Warnings, warning) }

// findOn records a finding about those nodes, if there are any. Their names replace the %s in problem.
func (c *Check) findOn(nodes []string, problem, remedy string) {
	if len(nodes) > 0 {
		c.find(Finding{Problem: fmt.Sprintf(problem, names(nodes)), Remedy: remedy})
	}
}

func (c *Check) gap(why string) {
	if !slices.Contains(c.Gaps, why) {
		c.Gaps = append(c.Gaps, why)
	}
}

// lacks records a gap for each error, and reports whether there was any.
func (c *Check) lacks(errs ...error) bool {
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	for _, err := range errs {
		c.gap(err.Error())
	}
	return len(errs) > 0
}

// conclude gives the check its result. The summary is kept only if it passed.
func (c *Check) conclude(summary string) Check {
	switch {
	case len(c.Findings) > 0:
		c.Result = Failed
	case len(c.Gaps) > 0:
		c.Result = Unchecked
	default:
		c.Result, c.Summary = Passed, summary
	}
	return *c
}

// names lists a few, so that a finding is short in a cluster of any size.
func names(all []string) string {
	const shown = 5
	if len(all) <= shown {
		return strings.Join(all, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(all[:shown], ", "), len(all)-shown)
}
