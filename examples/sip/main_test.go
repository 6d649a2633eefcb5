package main

func Example() {
	main()
	// Output:
	// loadbalancer-controlplane-sub: Secret, Deployment, Service
	// loadbalancer-worker-sub: Secret, Deployment, Service
	// jumphost-sub: Service, Secret, ConfigMap, Deployment
	// 3 Services
	//   jumphost-sub NodePort [ssh 22/TCP (nodePort 30000)] selects app.kubernetes.io/component=jumphost,app.kubernetes.io/instance=jumphost-sub,app.kubernetes.io/name=jumphost,app.kubernetes.io/part-of=sip
	//   loadbalancer-controlplane-sub NodePort [http 6443/TCP (nodePort 30001)] selects app.kubernetes.io/component=loadbalancer,app.kubernetes.io/instance=loadbalancer-controlplane-sub,app.kubernetes.io/name=haproxy,app.kubernetes.io/part-of=sip
	//   loadbalancer-worker-sub NodePort [port-30002 30002/TCP (nodePort 30002), port-30003 30003/TCP (nodePort 30003)] selects app.kubernetes.io/component=loadbalancer,app.kubernetes.io/instance=loadbalancer-worker-sub,app.kubernetes.io/name=haproxy,app.kubernetes.io/part-of=sip
	// The control plane takes the port of the jump host, which goes
	//   delete shop/jumphost-sub: no longer desired
	//   update shop/loadbalancer-controlplane-sub: changes spec.ports; drops connections to node port 30001
	//   none shop/loadbalancer-worker-sub: up to date
	// With an auth entry: auth is not supported: {NodePort:30020 RangeStart:0 RangeEnd:0 ClusterIP:}
	// Finalizing
	//   delete shop/loadbalancer-controlplane-sub: no longer desired
	//   delete shop/loadbalancer-worker-sub: no longer desired
	// 0 Services
}
