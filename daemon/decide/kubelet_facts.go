package decide

import (
	"time"

	"bootlace/controller/api/v1alpha1"
)

// KubeletFacts is all that a decision on the kubelet's credentials rests on.
type KubeletFacts struct {
	// Now is by the host's clock, as are all times but those in Node.
	Now  time.Time
	Skew Skew
	// Node is nil if the host has no BootcNode.
	Node *v1alpha1.BootcNode
	// Path and Unit name config.json and the kubelet's service in messages.
	Path, Unit string
	// Secret is the global pull secret in the pod's volume, and HashKey the key beside it.
	Secret, HashKey []byte
	// WrongDir means that the kubelet's root folder is another.
	WrongDir bool

	Record KubeletRecord
	// File is config.json, and Legacy the .dockercfg beside it.
	File       KubeletFile
	ModifiedAt time.Time
	Legacy     []byte
	// Hidden is what a search has just found, or else the Record's.
	Hidden HiddenLogins

	// Systemd is nil until a plan asks for it, so that no write waits for D-Bus.
	Systemd *KubeletSystemd
}

// KubeletSystemd is what systemd says. It is the zero value if systemd cannot be reached.
type KubeletSystemd struct {
	Boot    Boot
	Kubelet Service
}

// KubeletRecord is what the daemon has done to config.json. It is kept beside that
// file, so it outlasts reboots, and is saved before each change.
type KubeletRecord struct {
	// Asked is the spec that the rest is about.
	Asked  v1alpha1.KubeletCredentialsSpec `json:"asked"`
	Backup KubeletBackup                   `json:"loan"`
	Hidden HiddenLogins                    `json:"hidden,omitzero"`
	// Since is when the file came to hold what was asked. It is zero until it does.
	Since time.Time `json:"since,omitzero"`
	// InUse is whether the kubelet has read it since.
	InUse bool `json:"inUse,omitempty"`
	// Proven is the last global pull secret that was in use: what a failed restart goes back to.
	Proven []byte `json:"proven,omitempty"`

	Repairs    int       `json:"repairs,omitempty"`
	RepairedAt time.Time `json:"repairedAt,omitzero"`
	// GaveUp is Contested or RestartFailed, and stands until Asked changes.
	GaveUp  v1alpha1.KubeletCredentialsState `json:"gaveUp,omitempty"`
	Message string                           `json:"message,omitempty"`

	Restart RestartRecord `json:"restart,omitzero"`
}

// Exists reports whether there is anything to record.
func (r KubeletRecord) Exists() bool { return r.Asked.Hash != "" }

// RestartRecord is the last permit under which the kubelet was restarted.
type RestartRecord struct {
	Permit string        `json:"permit"`
	Boot   v1alpha1.Boot `json:"boot"`
	// Secret is the global pull secret that is on trial.
	Secret []byte `json:"secret,omitempty"`
	Tries  int    `json:"tries"`
	Done   bool   `json:"done,omitempty"`

	// At is just before the latest try, and Replaces the start of the kubelet that ran then.
	At       time.Time `json:"at"`
	Replaces time.Time `json:"replaces,omitzero"`
	// Requested is whether systemd is known to have been asked, and Refusal its answer if that was no.
	Requested bool   `json:"requested,omitempty"`
	Refusal   string `json:"refusal,omitempty"`
	// Started is the start of the new kubelet, which is healthy if it lasts until HealthyAt.
	Started   time.Time `json:"started,omitzero"`
	HealthyAt time.Time `json:"healthyAt,omitzero"`
}

func (r RestartRecord) underWay() bool { return r.Permit != "" && !r.Done }

// KubeletAction is one step for the kubelet's credentials. Each can be repeated after a crash.
type KubeletAction string

// The steps.
const (
	// KubeletWait reports the plan's Status.
	KubeletWait KubeletAction = ""
	// KubeletAsk fills in the facts' Systemd.
	KubeletAsk KubeletAction = "ask systemd"
	// KubeletSave saves the plan's Record, or removes one that does not exist.
	KubeletSave KubeletAction = "save the record"
	// KubeletWrite puts the plan's File in place, and then saves Record with that time as Since.
	KubeletWrite KubeletAction = "write the kubelet's file"
	// KubeletRestart saves Record and restarts the kubelet. For a first try, Status
	// must be written before, by a write that fails if the spec has changed.
	KubeletRestart KubeletAction = "restart the kubelet"
)

// KubeletPlan is the next step for the kubelet's credentials.
type KubeletPlan struct {
	Action KubeletAction
	Record KubeletRecord
	File   KubeletFile
	Status v1alpha1.KubeletCredentialsStatus
	// Until is when to look again. It is zero if only a change is a reason to.
	Until time.Time
}

// Asked returns the credentials that the host should hold, which are none once it is leaving.
func (f KubeletFacts) Asked() v1alpha1.KubeletCredentialsSpec {
	return Facts{Node: f.Node}.Spec().KubeletCredentials
}

// own returns what config.json would be without us.
func (f KubeletFacts) own() KubeletFile { return f.Record.Backup.without(f.File, f.inherited()) }
