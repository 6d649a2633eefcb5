package main

func Example() {
	main()
	// Output:
	// Taking over
	//   update shop/web: changes metadata.ownerReferences
	//   none shop/not-generated: not desired, but spared
	// A node port is added
	//   create shop/web-nodeport: does not exist
	//   none shop/web: up to date
	//   none shop/not-generated: not desired, but spared
	//   reached at [{"port":30080,"protocol":"TCP","serviceName":"shop:web-nodeport","allNodes":true}]
	// Its Service is renamed
	//   delete shop/web-nodeport: no longer desired
	//   create shop/front: does not exist
	//   none shop/web: up to date
	//   none shop/not-generated: not desired, but spared
	//   reached at [{"port":30080,"protocol":"TCP","serviceName":"shop:front","allNodes":true}]
	// 3 Services
	//   front NodePort [8080tcp300801 8080/TCP (nodePort 30080)] selects app=web
	//   not-generated ClusterIP [8080-app 8080/TCP] selects app=web
	//   web ClusterIP [8080-app 8080/TCP] selects app=web
}
