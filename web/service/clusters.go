package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

// ClusterEngine has the destinations.
type ClusterEngine interface {
	ConfiguredClusters() []api.Cluster
	CreateCluster(ctx context.Context, c api.NewCluster, mode model.SaveMode) error
	UpdateCluster(ctx context.Context, server, project string, change func(*api.NewCluster) error) error
	DeleteCluster(ctx context.Context, server, project string) error
	CheckCluster(ctx context.Context, server, project string) (version string, err error)
	RelistCluster(ctx context.Context, server, project string) error
	RotateClusterToken(ctx context.Context, server, project string) error
}

// Clusters are the destinations. No answer holds a credential.
type Clusters struct {
	apps   *Apps
	engine ClusterEngine
}

// ClusterID picks clusters by address, by name, or by both.
type ClusterID struct {
	Server, Name string
	// Project, if set, picks among the Secrets of one server.
	Project string
}

func (id ClusterID) matches(c api.Cluster) bool {
	return (id.Server == "" || strings.TrimRight(id.Server, "/") == c.Server) && (id.Name == "" || id.Name == c.Name) && (id.Project == "" || id.Project == c.Project)
}

// List returns those that the caller may see, each with the count of its apps that they may see.
func (s *Clusters) List(ctx context.Context, id ClusterID) []api.Cluster {
	counts := map[string]int64{}
	for _, app := range s.apps.Visible(ctx) {
		counts[app.Server]++
	}
	seen := keep(s.engine.ConfiguredClusters(), func(c api.Cluster) bool {
		return id.matches(c) && auth.From(ctx).CanScoped(auth.GetCluster, c.Project, c.Server)
	})
	for i, c := range seen {
		seen[i].Info.ApplicationsCount = counts[c.Server]
	}
	return seen
}

// Get fails with auth.ErrDenied, also when there is no such cluster.
func (s *Clusters) Get(ctx context.Context, id ClusterID) (api.Cluster, error) {
	return theOnly(s.List(ctx, id), id)
}

// theOnly prefers, of the Secrets of one server, the one that belongs to no project.
func theOnly(found []api.Cluster, id ClusterID) (api.Cluster, error) {
	switch {
	case len(found) == 0 || id.Server+id.Name == "":
		return api.Cluster{}, auth.ErrDenied
	case slices.ContainsFunc(found, func(c api.Cluster) bool { return c.Server != found[0].Server }):
		return api.Cluster{}, model.Errorf(model.Invalid, "%d clusters are named %s: name one by its address", len(found), id.Name)
	}
	return found[max(0, slices.IndexFunc(found, func(c api.Cluster) bool { return c.Project == "" }))], nil
}

// saved returns a cluster that the caller has just written, which they need no permission to read back.
func (s *Clusters) saved(server, project string) api.Cluster {
	c, _ := theOnly(keep(s.engine.ConfiguredClusters(), func(c api.Cluster) bool { // It has none if it was deleted at once.
		return ClusterID{Server: server}.matches(c) && c.Project == project
	}), ClusterID{Server: server})
	return c
}

// mayHave checks p on a cluster. One that runs a command, or that is reached with Headway's own credentials,
// is more than its project's, so it needs p without the project too.
func mayHave(caller *auth.Identity, p auth.Permission, c api.NewCluster) bool {
	reachesFurther := c.Config.Exec != nil || c.Config.AWS != nil || strings.TrimRight(strings.TrimSpace(c.Server), "/") == api.LocalServer && !c.Config.HasCredentials()
	return caller.CanScoped(p, c.Project, c.Server) && (!reachesFurther || caller.CanScoped(p, "", c.Server))
}

// Create saves a cluster, if it answers. The same one again succeeds, and a different one at that address needs upsert.
func (s *Clusters) Create(ctx context.Context, c api.NewCluster, upsert bool) (api.Cluster, error) {
	action, p, mode := "add-cluster", auth.CreateCluster, model.Create
	if upsert && s.saved(c.Server, c.Project).Server != "" {
		action, p, mode = "update-cluster", auth.UpdateCluster, model.Upsert
	}
	err := changeOther(ctx, action, auth.Scoped(c.Project, c.Server), mayHave(auth.From(ctx), p, c), p, func() error { return s.engine.CreateCluster(ctx, c, mode) })
	if err != nil {
		return api.Cluster{}, err
	}
	return s.saved(c.Server, c.Project), nil
}

// change does work on the cluster on which the caller has p.
func (s *Clusters) change(ctx context.Context, action string, p auth.Permission, id ClusterID, work func(api.Cluster) error) error {
	c, err := theOnly(keep(s.engine.ConfiguredClusters(), func(c api.Cluster) bool {
		return id.matches(c) && auth.From(ctx).CanScoped(p, c.Project, c.Server)
	}), id)
	if err == nil {
		err = work(c)
	}
	return audited(ctx, change{action: action, detail: auth.Scoped(c.Project, cmp.Or(c.Server, id.Server, id.Name))}, err)
}

// Update lets edit change a cluster. A move to another project needs the permission there too.
func (s *Clusters) Update(ctx context.Context, id ClusterID, edit func(*api.NewCluster) error) (updated api.Cluster, err error) {
	err = s.change(ctx, "update-cluster", auth.UpdateCluster, id, func(old api.Cluster) error {
		var project string
		err := s.engine.UpdateCluster(ctx, old.Server, old.Project, func(c *api.NewCluster) error {
			if err := edit(c); err != nil {
				return err
			}
			if c.Server, project = old.Server, c.Project; !mayHave(auth.From(ctx), auth.UpdateCluster, *c) {
				return auth.Lacks(auth.UpdateCluster)
			}
			return nil
		})
		if err == nil {
			updated = s.saved(old.Server, project)
		}
		return err
	})
	return updated, err
}

// Delete deletes a cluster's Secret, and nothing in the cluster.
func (s *Clusters) Delete(ctx context.Context, id ClusterID) error {
	return s.change(ctx, "remove-cluster", auth.DeleteCluster, id, func(c api.Cluster) error { return s.engine.DeleteCluster(ctx, c.Server, c.Project) })
}

// Check connects to a cluster that the caller may see, and returns its version.
func (s *Clusters) Check(ctx context.Context, id ClusterID) (string, error) {
	c, err := s.Get(ctx, id)
	if err != nil {
		return "", err
	}
	return s.engine.CheckCluster(ctx, c.Server, c.Project)
}

// RotateToken replaces the token of a cluster's ServiceAccount.
func (s *Clusters) RotateToken(ctx context.Context, id ClusterID) error {
	return s.change(ctx, "rotate-cluster-token", auth.UpdateCluster, id, func(c api.Cluster) error {
		return s.engine.RotateClusterToken(ctx, c.Server, c.Project)
	})
}

// Relist has all that Headway watches in a cluster read again.
func (s *Clusters) Relist(ctx context.Context, id ClusterID) (cluster api.Cluster, err error) {
	err = s.change(ctx, "relist-cluster", auth.UpdateCluster, id, func(c api.Cluster) error {
		cluster = c
		return s.engine.RelistCluster(ctx, c.Server, c.Project)
	})
	return cluster, err
}
