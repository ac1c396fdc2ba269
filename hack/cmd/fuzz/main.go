// Command fuzz runs each fuzz test under the working directory in turn, since
// go test takes only one at a time.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"time"
)

func main() {
	each := flag.Duration("time", 30*time.Second, "how long to run each fuzz test")
	parallel := flag.Int("parallel", runtime.GOMAXPROCS(0), "how many processes fuzz at once")
	pattern := flag.String("run", "", "run only the fuzz tests whose names match this regular expression")
	flag.Parse()
	if err := run(*pattern, *each, *parallel); err != nil {
		fmt.Fprintln(os.Stderr, "fuzz:", err)
		os.Exit(1)
	}
}

// run goes on after a failure, so that one run shows them all.
func run(pattern string, each time.Duration, parallel int) error {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	targets, err := find(os.DirFS("."))
	if err != nil {
		return err
	}
	targets = slices.DeleteFunc(targets, func(t target) bool { return !wanted.MatchString(t.name) })
	if len(targets) == 0 {
		return errors.New("found no fuzz test to run")
	}
	var failures []error
	for i, t := range targets {
		fmt.Printf("== %d/%d: %s in %s\n", i+1, len(targets), t.name, t.dir)
		// Go would spend up to a minute on shrinking each input that it finds interesting.
		test := exec.Command("go", "test", "./"+t.dir, "-run=^$", "-fuzz=^"+t.name+"$",
			"-fuzztime="+each.String(), "-fuzzminimizetime=100x", fmt.Sprint("-parallel=", parallel))
		test.Stdout, test.Stderr = os.Stdout, os.Stderr
		if err := test.Run(); err != nil {
			failures = append(failures, fmt.Errorf("%s in %s failed: %w", t.name, t.dir, err))
		}
	}
	return errors.Join(failures...)
}
