package ownership

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/model"
)

// IdentityObject is the object by whose UID a cluster is known. It is made with the cluster and cannot be deleted.
var IdentityObject = model.Ref{Kind: "Namespace", Name: "kube-system"}

// askAgainAfter spares a cluster that does not answer, or credentials that may not read a Namespace.
const askAgainAfter = 5 * time.Minute

// Clusters knows which addresses lead to one cluster. It is safe for concurrent use, and its zero value is ready.
type Clusters struct {
	mu       sync.Mutex
	byServer map[string]knownCluster
}

type knownCluster struct {
	// connection changes with the cluster's Secret, as it does when a cluster is rebuilt at the same address.
	connection string
	uid        types.UID
	askedAt    time.Time
}

// Due reports whether the IdentityObject of this server should be read now.
func (c *Clusters) Due(server, connection string, now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	known, ok := c.byServer[server]
	return !ok || known.connection != connection || (known.uid == "" && now.Sub(known.askedAt) > askAgainAfter)
}

// Learn takes the UID of a server's IdentityObject, which is empty if it could not be read.
func (c *Clusters) Learn(server, connection string, uid types.UID, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byServer == nil {
		c.byServer = map[string]knownCluster{}
	}
	c.byServer[server] = knownCluster{connection, uid, now}
}

// UID is empty for a server whose IdentityObject has not been read.
func (c *Clusters) UID(server string) types.UID {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byServer[server].uid
}

// Same reports whether two addresses are known to lead to one cluster.
func (c *Clusters) Same(a, b string) bool {
	if a == b {
		return true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byServer[a].uid != "" && c.byServer[a].uid == c.byServer[b].uid
}
