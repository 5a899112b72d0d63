// Package kubelet simulates a node: its kubelet, the scheduler and a volume provisioner.
// No container runs. Pods get the statuses, events and logs that the real components would give
// them, and a Behavior chooses what goes wrong. Pods get no IP address, so nothing can dial one.
package kubelet

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

const (
	// NodeName is the name of the one node. Pods on any other node are left alone.
	NodeName = "sandbox"
	// Provisioner is the provisioner of the default StorageClass. A class that names any other
	// leaves its claims Pending.
	Provisioner = "sandbox.example.com/volumes"

	workers    = 8
	retryAfter = 500 * time.Millisecond
)

var (
	nodeLabels = map[string]string{
		corev1.LabelHostname: NodeName, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		"beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64",
	}
	// nodeCapacity is compared with each pod alone, so that tests never crowd each other out.
	nodeCapacity = corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("64"), corev1.ResourceMemory: resource.MustParse("256Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"), corev1.ResourcePods: resource.MustParse("10000"),
	}
)

type kubelet struct {
	client kubernetes.Interface
	claims cache.Store

	mu   sync.Mutex
	pods map[string]*sandboxPod // by namespace/name
}

// Start registers the node and a default StorageClass, and plays their parts until stop is called.
// It serves logs with cert, which the API server must trust. The context bounds only the start.
func Start(ctx context.Context, config *rest.Config, cert tls.Certificate) (stop func(), err error) {
	config = rest.CopyConfig(config)
	config.ContentType = "application/vnd.kubernetes.protobuf"
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	claims := coreinformers.NewPersistentVolumeClaimInformer(client, metav1.NamespaceAll, 0, nil)
	k := &kubelet{client: client, claims: claims.GetStore(), pods: map[string]*sandboxPod{}}

	logs := httptest.NewUnstartedServer(k.logHandler())
	logs.TLS = &tls.Config{Certificates: []tls.Certificate{cert}}
	logs.Config.ErrorLog = log.New(io.Discard, "", 0)
	logs.StartTLS()

	// Informers would log each API server restart, which tests cause on purpose.
	running, cancel := context.WithCancel(klog.NewContext(context.WithoutCancel(ctx), klog.Logger{}))
	var wg sync.WaitGroup
	stop = func() {
		cancel()
		logs.CloseClientConnections()
		logs.Close()
		wg.Wait()
	}
	err = errors.Join(
		k.register(ctx, logs.Listener.Addr().(*net.TCPAddr)),
		control(running, &wg, coreinformers.NewPodInformer(client, metav1.NamespaceAll, 0, nil), k.syncPod, k.forget),
		control(running, &wg, claims, k.provision, func(string) {}),
		control(running, &wg, coreinformers.NewPersistentVolumeInformer(client, 0, nil), k.reclaim, func(string) {}),
	)
	if err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func (k *kubelet) register(ctx context.Context, logs *net.TCPAddr) error {
	_, nodeErr := k.client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: NodeName, Labels: nodeLabels},
		Status: corev1.NodeStatus{
			Capacity: nodeCapacity, Allocatable: nodeCapacity,
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: logs.IP.String()}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(logs.AddrPort().Port())}},
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
				LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
			}},
		},
	}, metav1.CreateOptions{})
	_, classErr := k.client.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner: Provisioner,
	}, metav1.CreateOptions{})
	return errors.Join(nodeErr, classErr)
}

// control calls act for an object whenever it changes, after a failure, and after the pause that
// act returns, if that is not zero.
func control[T any](ctx context.Context, wg *sync.WaitGroup, informer cache.SharedIndexInformer,
	act func(context.Context, T) (time.Duration, error), gone func(key string),
) error {
	queue := workqueue.NewTypedDelayingQueue[string]()
	context.AfterFunc(ctx, queue.ShutDown)
	add := func(obj any) {
		if key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(obj); err == nil {
			queue.Add(key)
		}
	}
	handler := cache.ResourceEventHandlerFuncs{AddFunc: add, DeleteFunc: add, UpdateFunc: func(_, obj any) { add(obj) }}
	if _, err := informer.AddEventHandler(handler); err != nil {
		return err
	}
	work := func(key string) {
		defer queue.Done(key)
		obj, exists, _ := informer.GetStore().GetByKey(key)
		if !exists {
			gone(key)
		} else if pause, err := act(ctx, obj.(T)); err != nil {
			queue.AddAfter(key, retryAfter)
		} else if pause > 0 {
			queue.AddAfter(key, pause)
		}
	}
	wg.Go(func() { informer.RunWithContext(ctx) })
	for range workers {
		wg.Go(func() {
			for key, closed := queue.Get(); !closed; key, closed = queue.Get() {
				work(key)
			}
		})
	}
	return nil
}

// pollPause is how long to wait for something that no event announces. It grows with the pod's
// age, so that pods left stuck on purpose cost next to nothing.
func pollPause(pod *corev1.Pod) time.Duration {
	return min(max(time.Since(pod.CreationTimestamp.Time)/10, 100*time.Millisecond), 15*time.Second)
}

func (k *kubelet) logHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", k.serveLogs)
	return mux
}
