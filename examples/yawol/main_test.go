package main

func Example() {
	main()
	// Output:
	// It has an address but no ready replica
	//   addresses: [] finalizers: [stackit.cloud/loadbalancer]
	// A replica is ready
	//   event: Normal creation: the load balancer is at 192.0.2.7
	//   addresses: [192.0.2.7] finalizers: [stackit.cloud/loadbalancer]
	// Nothing has changed
	//   addresses: [192.0.2.7] finalizers: [stackit.cloud/loadbalancer]
	// It wants no replica, and has a new address
	//   event: Normal creation: the load balancer is at 192.0.2.8
	//   addresses: [192.0.2.8] finalizers: [stackit.cloud/loadbalancer]
	// It has gone
	//   addresses: [] finalizers: []
}
