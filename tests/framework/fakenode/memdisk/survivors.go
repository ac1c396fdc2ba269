package memdisk

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// State is all that a disk holds, by absolute path.
type State map[string]Entry

// String lists the files. Only equal states have the same list.
func (s State) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s)) {
		for _, part := range []string{"\n  ", name, " ", strconv.FormatUint(uint64(s[name].Mode), 8), " ", s[name].Data} {
			text.WriteString(part)
		}
	}
	return text.String()
}

// Live returns what programs see.
func (d *Disk) Live() State {
	state := State{}
	for name, number := range d.live {
		state[name] = d.inodes[number].live
	}
	return state
}

// Survivors returns the states that a power cut could leave now. Each change of
// names that is not synced survives or not, whatever becomes of the others, and so
// do each file's content and mode.
func (d *Disk) Survivors() []State {
	var states []State
	for chosen := range 1 << len(d.unsynced) {
		names := maps.Clone(d.durable)
		for i, l := range d.unsynced {
			if chosen&(1<<i) != 0 {
				l.apply(names)
			}
		}
		states = append(states, d.contents(names)...)
	}
	return states
}

// contents returns the states that have these names.
func (d *Disk) contents(names map[string]int) []State {
	states := []State{{}}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if _, reachable := states[0][path.Dir(name)]; !reachable && name != "/" {
			continue
		}
		outcomes, before := d.inodes[names[name]].outcomes(), states
		for _, state := range before {
			state[name] = outcomes[0]
			for _, outcome := range outcomes[1:] {
				other := maps.Clone(state)
				other[name] = outcome
				states = append(states, other)
			}
		}
	}
	return states
}

// outcomes has content that was not synced as lost, half written, zeroed or whole.
func (i inode) outcomes() []Entry {
	contents := []string{i.durable.Data}
	if data := i.live.Data; data != i.durable.Data {
		contents = append(contents, data[:len(data)/2], strings.Repeat("\x00", len(data)), data)
	}
	var outcomes []Entry
	for _, data := range contents {
		outcomes = append(outcomes, Entry{data, i.durable.Mode})
		if i.live.Mode != i.durable.Mode {
			outcomes = append(outcomes, Entry{data, i.live.Mode})
		}
	}
	return outcomes
}

// changedSince takes an earlier clone of d, at most one call old.
func (d *Disk) changedSince(earlier *Disk) bool {
	return !slices.Equal(d.unsynced, earlier.unsynced) || !slices.Equal(d.inodes, earlier.inodes)
}

// fingerprint is the same for disks that no call and no power cut can tell apart.
func (d *Disk) fingerprint() string {
	var text strings.Builder
	text.WriteString(d.Live().String())
	synced := State{}
	for name, number := range d.durable {
		synced[name] = d.inodes[number].durable
	}
	text.WriteString(synced.String())
	for _, l := range d.unsynced {
		text.WriteString("\n" + l.from + ">" + l.to)
		if l.to != "" {
			text.WriteString(State{"live": d.inodes[l.inode].live, "durable": d.inodes[l.inode].durable}.String())
		}
	}
	return text.String()
}
