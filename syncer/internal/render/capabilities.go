package render

import (
	"slices"
	"sync"
)

// More clusters than this cost a hash at each check, and nothing else.
const mostCapabilities = 64

// capabilityDigests remembers the digests of the lists in use, each of which has hundreds of entries.
type capabilityDigests struct {
	mu    sync.Mutex
	known []capabilities
}

type capabilities struct {
	version     string
	apiVersions []string
	digest      string
}

func (d *capabilityDigests) of(version string, apiVersions []string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, known := range d.known {
		if known.version == version && slices.Equal(known.apiVersions, apiVersions) {
			return known.digest
		}
	}
	digest := digestOf(append(slices.Sorted(slices.Values(apiVersions)), version)...)
	d.known = slices.Insert(d.known[:min(len(d.known), mostCapabilities-1)], 0, capabilities{version, slices.Clone(apiVersions), digest})
	return digest
}
