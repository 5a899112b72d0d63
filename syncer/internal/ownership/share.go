package ownership

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Share is which apps a process runs, by the address of their cluster. It is never changed.
type Share struct {
	// All means every app, as in a process that is no replica, or one that only observes.
	All bool
	// Leads covers the ApplicationSets, and the apps whose destination is not valid.
	Leads bool

	// session is the replica's that the clusters were taken in.
	session types.UID
	// since has every cluster that is configured. The time is zero for those of other replicas.
	since map[string]time.Time
}

// Key returns server, or "" if it is not configured. What is left of such a cluster is the leader's.
func (s *Share) Key(server string) string {
	if _, configured := s.since[server]; !configured {
		return ""
	}
	return server
}

// Runs takes "" for a destination that is not valid.
func (s *Share) Runs(server string) bool {
	if server == "" {
		return s.All || s.Leads
	}
	return s.All || !s.since[server].IsZero()
}

// Gained reports whether a cluster has come to this process after an earlier share, which may be nil.
func (s *Share) Gained(server string, earlier *Share) bool {
	return s.Runs(s.Key(server)) && (earlier == nil || !earlier.Runs(earlier.Key(server)) || s.Key(server) != "" && !s.since[server].Equal(earlier.since[server]))
}

func (s *Share) equal(other *Share) bool {
	return s.All == other.All && s.Leads == other.Leads && s.session == other.session && maps.EqualFunc(s.since, other.since, time.Time.Equal)
}
