package argo

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rpc"
	"headway/web/service"
)

type clusters struct{ *service.Service }

func (a clusters) methods() []rpc.Method {
	const all, one = "/api/v1/clusters", "/api/v1/clusters/{id.value}"
	return []rpc.Method{
		method("List", rpc.Get(all), signedIn, rpc.Unary(a.list), "List the clusters that the caller may see, without credentials."),
		method("Get", rpc.Get(one), signedIn, rpc.Unary(a.get), "Read a cluster, by its escaped address, or with id.type=name by its name."),
		method("Create", rpc.Post(all, "cluster"), signedIn, rpc.Unary(a.create), "Add a cluster, if it answers. The same one again succeeds; a different one needs upsert."),
		method("Update", rpc.Put(one, "cluster"), signedIn, rpc.Unary(a.update), "Replace a cluster, or only its updatedFields."),
		method("Delete", rpc.Delete(one), signedIn, rpc.Unary(a.delete), "Remove a cluster's Secret. Nothing in the cluster is deleted."),
		method("RotateAuth", rpc.Post(one+"/rotate-auth", ""), signedIn, rpc.Unary(a.rotate), "Replace the token of a cluster's ServiceAccount."),
		method("InvalidateCache", rpc.Post(one+"/invalidate-cache", ""), signedIn, rpc.Unary(a.relist), "Read all that is watched in a cluster again."),
	}
}

type clusterID struct {
	// Type is "name" or "name_escaped". With any other, Value is the address.
	Type  string `json:"type,omitempty" pb:"1"`
	Value string `json:"value,omitempty" pb:"2"`
}

// or returns the cluster that the ID names, or without one that at server, or without that the one of this name.
func (id clusterID) or(server, name string) service.ClusterID {
	switch unescaped, err := url.QueryUnescape(id.Value); {
	case id.Value == "" && server != "":
		return service.ClusterID{Server: server}
	case id.Value == "":
		return service.ClusterID{Name: name}
	case id.Type == "name_escaped" && err == nil:
		return service.ClusterID{Name: unescaped}
	case strings.HasPrefix(id.Type, "name"):
		return service.ClusterID{Name: id.Value}
	}
	return service.ClusterID{Server: id.Value}
}

type clusterQuery struct {
	Server string    `json:"server,omitempty" pb:"1"`
	Name   string    `json:"name,omitempty" pb:"2"`
	ID     clusterID `json:"id,omitzero" pb:"3"`
}

func (q clusterQuery) id() service.ClusterID { return q.ID.or(q.Server, q.Name) }

func (a clusters) list(ctx context.Context, q clusterQuery) (rpc.List[api.Cluster], error) {
	id := q.id()
	id.Name = cmp.Or(id.Name, q.Name)
	return rpc.ListOf(a.Clusters.List(ctx, id)), nil
}

func (a clusters) get(ctx context.Context, q clusterQuery) (api.Cluster, error) {
	return a.Clusters.Get(ctx, q.id())
}

type createClusterRequest struct {
	Cluster api.NewCluster `json:"cluster" pb:"1"`
	Upsert  bool           `json:"upsert,omitempty" pb:"2"`
}

func (a clusters) create(ctx context.Context, q createClusterRequest) (api.Cluster, error) {
	return a.Clusters.Create(ctx, q.Cluster, q.Upsert)
}

type updateClusterRequest struct {
	Cluster api.NewCluster `json:"cluster" pb:"1"`
	Fields  []string       `json:"updatedFields,omitempty" pb:"2"`
	ID      clusterID      `json:"id,omitzero" pb:"3"`
}

var clusterFields = map[string]func(into, from *api.NewCluster){
	"name":             func(into, from *api.NewCluster) { into.Name = from.Name },
	"namespaces":       func(into, from *api.NewCluster) { into.Namespaces = from.Namespaces },
	"shard":            func(into, from *api.NewCluster) { into.Shard = from.Shard },
	"clusterResources": func(into, from *api.NewCluster) { into.ClusterResources = from.ClusterResources },
	"labels":           func(into, from *api.NewCluster) { into.Labels = from.Labels },
	"annotations":      func(into, from *api.NewCluster) { into.Annotations = from.Annotations },
	"project":          func(into, from *api.NewCluster) { into.Project = from.Project },
	"config": func(into, from *api.NewCluster) {
		// A config that comes back as it was shown has not lost its credentials.
		if from.Config.HasCredentials() || len(from.Config.TLS.CAData) > 0 || from.Config.Shown() != into.Config.Shown() {
			into.Config = from.Config
		}
	},
}

func (a clusters) update(ctx context.Context, q updateClusterRequest) (api.Cluster, error) {
	if len(q.Fields) == 0 {
		q.Fields = slices.Collect(maps.Keys(clusterFields))
	}
	return a.Clusters.Update(ctx, q.ID.or(q.Cluster.Server, q.Cluster.Name), func(into *api.NewCluster) error {
		for _, name := range q.Fields {
			set, known := clusterFields[name]
			if !known {
				return model.Errorf(model.Invalid, "updatedFields has %q, which is not one of %v", name, slices.Sorted(maps.Keys(clusterFields)))
			}
			set(into, &q.Cluster)
		}
		return nil
	})
}

func (a clusters) delete(ctx context.Context, q clusterQuery) (rpc.Empty, error) {
	return rpc.Empty{}, a.Clusters.Delete(ctx, q.id())
}

func (a clusters) rotate(ctx context.Context, q clusterQuery) (rpc.Empty, error) {
	return rpc.Empty{}, a.Clusters.RotateToken(ctx, q.id())
}

func (a clusters) relist(ctx context.Context, q clusterQuery) (api.Cluster, error) {
	return a.Clusters.Relist(ctx, q.id())
}
