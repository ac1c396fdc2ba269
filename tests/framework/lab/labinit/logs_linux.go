package labinit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// keepPodLogs gives each container's log a second name, which stays when the
// kubelet deletes the pod.
func keepPodLogs(dir Dir, node string) {
	pods := filepath.Join(dir.VarLog(node), "pods")
	for range time.Tick(5 * pollInterval) {
		files, _ := fs.Glob(os.DirFS(pods), "*/*/*.log") // fails only for a malformed pattern
		for _, file := range files {
			err := os.Link(filepath.Join(pods, file), filepath.Join(dir.PodLogs(node), strings.ReplaceAll(file, "/", "_")))
			if err != nil && !errors.Is(err, fs.ErrExist) {
				log.Printf("keeping a pod's log: %v", err)
			}
		}
	}
}

// JournalCommand returns a command that runs the nodes' journalctl on one node's
// journal, whether or not that node, or the lab, is up.
func JournalCommand(ctx context.Context, program string, dir Dir, node string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, append([]string{"journal", string(dir), node}, args...)...)
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS}
	return command
}

func readJournal(plan Plan, node Node, args []string) error {
	root := plan.Dir.Memory()
	err := mountAll(
		mount{kind: "overlay", target: root, options: "lowerdir=" + strings.Join(plan.Layers, ":")},
		mount{kind: "proc", target: root + "/proc", flags: unix.MS_RDONLY},
		bind(plan.Dir.VarLog(node.Name), root+"/var/log"),
	)
	if err != nil {
		return err
	}
	if err := os.Chdir(root); err != nil {
		return err
	}
	if err := enterRoot(); err != nil {
		return err
	}
	args = append([]string{"journalctl", "--directory=/var/log/journal", "--no-pager"}, args...)
	return fmt.Errorf("running journalctl: %w", unix.Exec("/usr/bin/journalctl", args, nil))
}
