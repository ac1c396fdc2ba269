package decide

import (
	"bootlace/daemon/internal/bootc"
	"bootlace/daemon/internal/bootcauth"
	"bootlace/daemon/internal/kubeletauth"
)

// These name the parts of the facts for tests outside daemon/, which play the host.
type (
	// BootcStatus is what bootc says of a host.
	BootcStatus = bootc.Status
	// BootcEntry is one deployment in it.
	BootcEntry = bootc.Entry
	// BootcFeatures is what a host's bootc can do.
	BootcFeatures = bootc.Features
	// CredentialHashes names the credentials on a host.
	CredentialHashes = bootcauth.Hashes
	// KubeletFile is a file in the kubelet's folder.
	KubeletFile = kubeletauth.File
)
