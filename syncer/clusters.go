package syncer

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/exchange"
	"headway/syncer/internal/credentials"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/kube/destination"
	"headway/syncer/model"
)

// Clusters lists, checks and saves destinations.
type Clusters struct {
	*configStore
	pool   *destination.Pool
	others func() []*exchange.Status
}

// connectTimeout bounds the check of a cluster before it is saved.
const connectTimeout = 15 * time.Second

// ConfiguredClusters returns every destination, without the count of its apps.
func (s *Clusters) ConfiguredClusters() (all []api.Cluster) {
	elsewhere := s.elsewhere()
	for _, config := range s.feed.Snapshot().Clusters {
		status := elsewhere[[2]string{config.Server, config.Project}]
		if s.pool.Runs(config.Server) {
			status = s.statusOf(config)
		}
		whole, state, version := config.Definition(), status.State(), status.Version
		info := api.ClusterInfo{ConnectionState: state, ServerVersion: version, APIVersions: status.APIVersions}
		if info.Cache.APIs = int64(status.Kinds); status.Error == "" {
			info.Cache.SyncedAt = state.AttemptedAt
		}
		for _, watch := range status.Watches {
			info.Cache.Resources += int64(watch.Objects)
		}
		all = append(all, api.Cluster{ClusterSpec: whole.ClusterSpec, Config: whole.Config.Shown(), Info: info, ConnectionState: state, ServerVersion: version})
	}
	return all
}

// statusOf is for a cluster of this process's share.
func (s *Clusters) statusOf(config settings.Cluster) model.Cluster {
	dest, err := s.pool.Find(config)
	status := model.Cluster{Name: config.Name, Server: config.Server}
	if err != nil {
		status.Error = err.Error()
	} else {
		status = dest.Live.Status()
	}
	status.Project, status.Namespaces, status.Apps = config.Project, config.Namespaces, nil
	return status
}

// elsewhere has what the other replicas know of their clusters, by server and project.
func (s *Clusters) elsewhere() map[[2]string]model.Cluster {
	all := map[[2]string]model.Cluster{}
	for _, other := range s.others() {
		for _, cluster := range other.System.Clusters {
			if at, known := other.APIVersionsOf[cluster.Server]; known && at < len(other.APIVersions) {
				cluster.APIVersions = other.APIVersions[at]
			}
			all[[2]string{cluster.Server, cluster.Project}] = cluster
		}
	}
	return all
}

func (s *Clusters) find(server, project string) (settings.Cluster, error) {
	all := s.feed.Snapshot().Clusters
	at := slices.IndexFunc(all, func(c settings.Cluster) bool {
		return c.Server == strings.TrimRight(server, "/") && c.Project == project
	})
	if at < 0 {
		return settings.Cluster{}, model.Errorf(model.NotFound, "cluster %q not found", server)
	}
	return all[at], nil
}

// CreateCluster saves a cluster, if it answers. The same one again succeeds.
func (s *Clusters) CreateCluster(ctx context.Context, c api.NewCluster, mode model.SaveMode) error {
	old, _ := s.find(c.Server, c.Project) // A new one has no Secret yet.
	return s.write(ctx, old, c, mode)
}

// UpdateCluster lets change edit all but the server of a cluster, and saves the result if it answers.
func (s *Clusters) UpdateCluster(ctx context.Context, server, project string, change func(*api.NewCluster) error) error {
	old, err := s.find(server, project)
	if err != nil {
		return err
	}
	c := old.Definition()
	if err := change(&c); err != nil {
		return err
	}
	c.Server = old.Server
	return s.write(ctx, old, c, model.Update)
}

func (s *Clusters) write(ctx context.Context, old settings.Cluster, c api.NewCluster, mode model.SaveMode) error {
	if _, given := c.Annotations[corev1.LastAppliedConfigAnnotation]; given {
		return model.Errorf(model.Invalid, "annotation %s cannot be set", corev1.LastAppliedConfigAnnotation)
	}
	if err := s.gate.Own(); err != nil {
		return coded(err)
	}
	// Its labels can be changed while it is down.
	if old.SecretName == "" || !reflect.DeepEqual(old.Definition().Config, c.Config) {
		if err := s.connect(ctx, c, nil); err != nil {
			return err
		}
	}
	data, err := settings.ClusterData(c)
	if err != nil {
		return err
	}
	blank := blankSecret(cmp.Or(old.SecretName, secretName("cluster", c.Project, string(data["server"]))), nil)
	return save(ctx, s.configStore, s.gate.Own, control.Secrets, blank, func(secret *corev1.Secret) error {
		was := secret.DeepCopy()
		secret.Data, secret.Labels, secret.Annotations = data, maps.Clone(c.Labels), maps.Clone(c.Annotations)
		metav1.SetMetaDataLabel(&secret.ObjectMeta, settings.LabelSecretType, settings.TypeCluster)
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, settings.AnnotationManagedBy, settings.ManagedByArgoCD)
		if mode == model.Create && was.UID != "" && !reflect.DeepEqual(was, secret) {
			return model.ErrDiffers("cluster")
		}
		return nil
	})
}

// connect checks that a cluster answers, and then lends the client to use, if that is set.
func (s *Clusters) connect(ctx context.Context, c api.NewCluster, use func(*kube.Client) error) error {
	data, err := settings.ClusterData(c)
	if err != nil {
		return err
	}
	cluster, err := settings.ReadCluster(data)
	if err != nil {
		return err
	}
	client, _, err := s.dial(ctx, cluster)
	if err != nil {
		return model.Errorf(model.Invalid, "cannot connect to cluster %s, so nothing was saved: %w", c.Server, err)
	}
	defer client.Close()
	if use == nil {
		return nil
	}
	return coded(use(client))
}

// dial returns a client that has been told the cluster's version. It must be closed.
func (s *Clusters) dial(ctx context.Context, cluster settings.Cluster) (*kube.Client, string, error) {
	config, err := credentials.ForCluster(cluster, s.pool.Local)
	if err != nil {
		return nil, "", err
	}
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, "", err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	version, err := client.Version(ctx)
	if err != nil {
		client.Close()
		return nil, "", err
	}
	return client, version, nil
}

// DeleteCluster deletes a cluster's Secret, and nothing in the cluster.
func (s *Clusters) DeleteCluster(ctx context.Context, server, project string) error {
	c, err := s.find(server, project)
	if err != nil {
		return err
	}
	if c.SecretName == "" {
		return model.Errorf(model.Invalid, "the cluster that Headway runs in has no Secret to delete: set cluster.inClusterEnabled to false in %s", settings.ConfigName)
	}
	return s.delete(ctx, s.secretKey(c.SecretName))
}

// CheckCluster connects to a cluster with what its Secret holds. If that ends a fault, its watches try again at once.
func (s *Clusters) CheckCluster(ctx context.Context, server, project string) (version string, err error) {
	c, err := s.find(server, project)
	if err != nil {
		return "", err
	}
	dest, err := s.pool.Find(c)
	if err != nil {
		return "", coded(err)
	}
	client, version, err := s.dial(ctx, c)
	if err != nil {
		return "", model.Errorf(model.Unavailable, "cannot connect to cluster %s: %w", c.Server, err)
	}
	if client.Close(); dest.Live.Status().Error != "" {
		dest.Live.Relist()
	}
	return version, nil
}

// RelistCluster has all that Headway watches in a cluster read again. It does not wait.
func (s *Clusters) RelistCluster(_ context.Context, server, project string) error {
	c, err := s.find(server, project)
	if err != nil {
		return err
	}
	dest, err := s.pool.Find(c)
	if err == nil {
		dest.Live.Relist()
	}
	return coded(err)
}

// RotateClusterToken gives a cluster's ServiceAccount a new token. The old one is revoked only once the new one works and is saved.
func (s *Clusters) RotateClusterToken(ctx context.Context, server, project string) error {
	old, err := s.find(server, project)
	if err != nil {
		return err
	}
	c := old.Definition()
	return s.connect(ctx, c, func(client *kube.Client) error {
		return destination.RotateToken(ctx, client, s.gate.Own, c.Config.BearerToken, func(token string) error {
			c.Config.BearerToken = token
			return s.write(ctx, old, c, model.Update)
		})
	})
}
