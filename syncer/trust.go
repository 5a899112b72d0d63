package syncer

import (
	"context"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/config/trust"
	"headway/syncer/model"
)

// Trust lists and edits hosts' certificates and SSH keys, and the GPG keys.
type Trust struct{ *configStore }

// certificateStores are the two ConfigMaps, each with the means to read and edit it.
var certificateStores = []struct {
	certType, configMap string
	list, remove        func(map[string]string, model.CertificateFilter) []api.Certificate
	add                 func(map[string]string, api.Certificate, bool) ([]api.Certificate, error)
}{
	{trust.SSH, settings.KnownHostsName, trust.ListSSH, trust.RemoveSSH, trust.AddSSH},
	{trust.HTTPS, settings.TLSCertsName, trust.ListTLS, trust.RemoveTLS, trust.AddTLS},
}

// Certificates returns those that pass the filter.
func (s *Trust) Certificates(filter model.CertificateFilter) (all []api.Certificate) {
	for _, store := range certificateStores {
		all = append(all, store.list(s.feed.Snapshot().ConfigMap(store.configMap), filter)...)
	}
	return all
}

// AddCertificates returns those that were new. Of each type, it saves all or none.
func (s *Trust) AddCertificates(ctx context.Context, given []api.Certificate, upsert bool) (added []api.Certificate, err error) {
	if at := slices.IndexFunc(given, func(c api.Certificate) bool { return c.Type != trust.SSH && c.Type != trust.HTTPS }); at >= 0 {
		return nil, model.Errorf(model.Invalid, "unknown certificate type %q: use ssh or https", given[at].Type)
	}
	for _, store := range certificateStores {
		ofType := slices.DeleteFunc(slices.Clone(given), func(c api.Certificate) bool { return c.Type != store.certType })
		if len(ofType) == 0 {
			continue
		}
		before := len(added)
		err := s.saveConfigMap(ctx, store.configMap, func(data map[string]string) error {
			added = added[:before]
			for _, c := range ofType {
				more, err := store.add(data, c, upsert)
				if err != nil {
					return err
				}
				added = append(added, more...)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return added, nil
}

// RemoveCertificates returns those that it removed.
func (s *Trust) RemoveCertificates(ctx context.Context, filter model.CertificateFilter) (removed []api.Certificate, err error) {
	for _, store := range certificateStores {
		if len(store.list(s.feed.Snapshot().ConfigMap(store.configMap), filter)) == 0 {
			continue
		}
		before := len(removed)
		err := s.saveConfigMap(ctx, store.configMap, func(data map[string]string) error {
			removed = append(removed[:before], store.remove(data, filter)...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return removed, nil
}

// GPGKeys returns all, by ID.
func (s *Trust) GPGKeys() []api.GPGKey {
	return trust.ListGPG(s.feed.Snapshot().ConfigMap(settings.GPGKeysName))
}

// AddGPGKeys takes armored keys. It skips those whose IDs are there, unless upsert is set.
func (s *Trust) AddGPGKeys(ctx context.Context, armored string, upsert bool) (added []api.GPGKey, skipped []string, err error) {
	keys, err := trust.ReadGPG(armored)
	if err != nil {
		return nil, nil, err
	}
	err = s.saveConfigMap(ctx, settings.GPGKeysName, func(data map[string]string) error {
		added, skipped = nil, nil
		for _, key := range keys {
			if _, exists := data[key.KeyID]; exists && !upsert {
				skipped = append(skipped, key.KeyID)
			} else {
				data[key.KeyID], added = key.KeyData, append(added, key)
			}
		}
		return nil
	})
	return added, skipped, err
}

// RemoveGPGKey takes a key's ID.
func (s *Trust) RemoveGPGKey(ctx context.Context, id string) error {
	return s.saveConfigMap(ctx, settings.GPGKeysName, func(data map[string]string) error {
		if _, exists := data[id]; !exists {
			return model.Errorf(model.NotFound, "no such key configured: %s", id)
		}
		delete(data, id)
		return nil
	})
}
