// Command reference prints the manual's table of commands, flags or metrics for hack/gen, which may not import them.
package main

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"bootlace/controller/internal/metrics"
	"bootlace/controller/internal/plugin/cli"
)

func main() {
	tables := map[string]func(){"commands": printCommands, "flags": printFlags, "metrics": printMetrics}
	if len(os.Args) != 2 || tables[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "reference: name one of", slices.Sorted(maps.Keys(tables)))
		os.Exit(2)
	}
	tables[os.Args[1]]()
}

func printRow(cells ...string) {
	for _, cell := range cells {
		fmt.Print("| ", strings.ReplaceAll(cell, "|", `\|`), " ")
	}
	fmt.Println("|")
}

func commands() []*cobra.Command { return cli.NewCommand(genericiooptions.IOStreams{}).Commands() }

func printCommands() {
	for _, command := range commands() {
		printRow("`"+command.Use+"`", command.Short)
	}
}

// printFlags has one row for all commands in which a flag means the same.
func printFlags() {
	type meaning struct{ flag, usage string }
	var meanings []meaning
	users := map[meaning][]string{}
	for _, command := range commands() {
		command.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
			key := meaning{"`--" + flag.Name + "`", flag.Usage}
			if users[key] == nil {
				meanings = append(meanings, key)
			}
			users[key] = append(users[key], command.Name())
		})
	}
	slices.SortStableFunc(meanings, func(a, b meaning) int { return strings.Compare(a.flag, b.flag) })
	for _, key := range meanings {
		printRow(key.flag, strings.Join(users[key], ", "), key.usage)
	}
}

// description reads a Desc's text, since it has no getters.
var description = regexp.MustCompile(`fqName: "(\w+)", help: "([^"]*)", .*variableLabels: ({.*})}`)

func printMetrics() {
	descs := make(chan *prometheus.Desc)
	go func() {
		metrics.NewRecorder().Describe(descs)
		close(descs)
	}()
	helps := map[string]string{}
	for desc := range descs {
		match := description.FindStringSubmatch(desc.String())
		helps[match[1]+strings.TrimSuffix(match[3], "{}")] = match[2]
	}
	for _, series := range slices.Sorted(maps.Keys(helps)) {
		printRow("`"+series+"`", helps[series])
	}
}
