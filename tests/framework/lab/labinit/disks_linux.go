package labinit

import (
	"os"

	"golang.org/x/sys/unix"
)

func smallDisk(target string) mount {
	return mount{kind: "tmpfs", target: target, options: "mode=755,size=1m"}
}

// mountKubeletDisk is called once, since that disk survives reboots. Pods are kept
// off it: one that ends would give space back.
func mountKubeletDisk(plan Plan, node Node) error {
	if !plan.SmallDisks {
		return nil
	}
	return mountAll(
		smallDisk(plan.Dir.Memory(node.Name, KubeletDir)),
		mount{kind: "tmpfs", target: plan.Dir.Memory(node.Name, KubeletDir, "pods"), options: "mode=750"},
	)
}

// mountOstreeDisk is called before each boot.
func mountOstreeDisk(plan Plan, node Node) error {
	if !plan.SmallDisks {
		return nil
	}
	return mountAll(smallDisk(plan.Dir.Memory(node.Name, OstreeDir)))
}

// emptyRun is called after each boot.
func emptyRun(plan Plan, node Node) error {
	if plan.SmallDisks {
		if err := unix.Unmount(plan.Dir.Memory(node.Name, OstreeDir), unix.MNT_DETACH); err != nil {
			return err
		}
	}
	return os.RemoveAll(plan.Dir.Run(node.Name))
}
